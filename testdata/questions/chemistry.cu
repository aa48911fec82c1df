// A short kernel that compiles to a great deal of code.
__device__ double rate(double temperature, double exponent, double energy) {
  return pow(temperature, exponent) * exp(-energy / temperature);
}

__global__ void react(double* state, const double* exponents, const double* energies) {
  double temperature = state[threadIdx.x];
  double heat = 0;
#pragma unroll
  for (int reaction = 0; reaction < 16; ++reaction)
    heat += rate(temperature, exponents[reaction], energies[reaction]);
  state[threadIdx.x] = heat * rate(temperature, 0.5, heat);
}
