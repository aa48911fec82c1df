// A plain release executable. It is linked to the shared runtime, so holds none of it.
#include <cstdio>

__global__ void greet() { printf("hello\n"); }

int main() { greet<<<1, 1>>>(); }
