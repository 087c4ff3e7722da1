#include <stdint.h>

int32_t called_back(int32_t);

volatile int32_t last;

int32_t report(int32_t n) {
  last = n; /* @report */
  return n;
}

int32_t call_back(int32_t n) {
  last = called_back(n); /* @call_back */
  return last;
}
