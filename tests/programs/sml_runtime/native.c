#include <stdint.h>

volatile int32_t last;

int32_t pause_here(int32_t n) {
  last = n;
  return n;
}
