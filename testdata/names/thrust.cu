// CUB and Thrust put their version and the architecture list into a namespace.
#include <thrust/execution_policy.h>
#include <thrust/for_each.h>

struct negate_in_place {
  __device__ void operator()(float& value) const { value = -value; }
};

void negate(float* first, float* last) { thrust::for_each(thrust::device, first, last, negate_in_place()); }

void square(float* first, float* last) {
  thrust::for_each(thrust::device, first, last, [] __device__(float& value) { value *= value; });
}
