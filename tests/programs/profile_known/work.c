#include <fcntl.h>
#include <time.h>
#include <unistd.h>

double thread_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

/* The runtime's scheduler has functions with names like this one. */
void schedule_jobs(long rounds) {
  for (volatile long i = 0; i < rounds; i++) {}
}

void read_zeros(long times) {
  static char buffer[65536];
  int zeros = open("/dev/zero", O_RDONLY);
  while (times-- > 0 && read(zeros, buffer, sizeof buffer) > 0) {}
  close(zeros);
}
