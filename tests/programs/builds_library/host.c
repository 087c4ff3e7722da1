#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
  void *library = dlopen("libcounter.so", RTLD_NOW);
  if (!library) {
    puts(dlerror());
    return 1;
  }
  void (*hs_init)(int *, char ***) = dlsym(library, "hs_init");
  int (*count)(int) = dlsym(library, "count");
  hs_init(&argc, &argv);
  printf("%d\n", count(1)); /* @host */
  return 0;
}
