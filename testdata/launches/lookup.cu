// Resolves the driver function NAME at run time. `unlaunched` has no launch.
#include <dlfcn.h>

static __global__ void launched(int* value) { *value = 1; }
static __global__ void unlaunched(int* value) { *value = 2; }

#ifdef RUNTIME_TABLE
// Resolves over 100 driver functions in one function, as the static runtime does.
#define TEN(prefix) ONE(prefix "0") ONE(prefix "1") ONE(prefix "2") ONE(prefix "3") \
  ONE(prefix "4") ONE(prefix "5") ONE(prefix "6") ONE(prefix "7") ONE(prefix "8") ONE(prefix "9")
#define FIFTY(prefix) TEN(prefix "a") TEN(prefix "b") TEN(prefix "c") TEN(prefix "d") TEN(prefix "e")
#define ONE(name) dlsym(driver, name);
void resolve_driver_functions(void* driver) {
  FIFTY("cuA") FIFTY("cuB") ONE("cuLibraryEnumerateKernels")
}
#endif

void* run(void* driver, int* value) {
  launched<<<1, 1>>>(value);
#ifdef COPIED
  char name[] = NAME;
  return dlsym(driver, name);
#else
  return dlsym(driver, NAME);
#endif
}
