__device__ float damped(float value, float factor) { return value * (1 - factor) + factor; }
