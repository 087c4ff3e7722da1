#include <stdio.h>
#include <stdlib.h>
#include "mix.h"

#define FOUR(x) x x x x

/* Never called. Once the linker drops it, its debug data lies over the start of the real code. */
void discarded(volatile int *cell) {
  FOUR(FOUR(FOUR(FOUR(FOUR(*cell += mix(*cell, 3);)))))
}

static __attribute__((cold, noinline)) void refuse(int length) {
  fprintf(stderr, "bad length %d\n", length);
  exit(1);
}

unsigned digest(const char *text, int length) {
  unsigned hash = 7;
  if (length < 0) refuse(length);
  for (int i = 0; i < length; i++)
    hash = mix(hash, text[i]); /* @digest */
  return hash;
}
