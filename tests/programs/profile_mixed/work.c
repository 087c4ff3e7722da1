#include <time.h>

static __attribute__((noinline)) void churn(long rounds) {
  for (volatile long i = 0; i < rounds; i++) {} /* @churn */
}

long crunch(long rounds) {
  churn(rounds); /* @calls_churn */
  return 0;
}

void watch_clock(void) {
  struct timespec now;
  for (;;) clock_gettime(CLOCK_MONOTONIC, &now);
}
