/* Computes, signals itself, and counts. On SIGTERM it prints how many were sent and how many came. */
#include <signal.h>
#include <stdio.h>

static volatile sig_atomic_t received, is_ended;

static void on_signal(int number) {
  if (number == SIGTERM) is_ended = 1;
  else received++;
}

int main(int count, char **words) {
  int sent = 0;
  signal(SIGTERM, on_signal);
  signal(SIGUSR1, on_signal);
  if (count > 1) { /* Then any signal that the profiler sent would be counted too. */
    signal(SIGURG, on_signal);
    signal(SIGWINCH, on_signal);
  }
  puts("started");
  fflush(stdout);
  for (; !is_ended; sent++) {
    for (volatile int i = 0; i < 20000; i++) {}
    raise(SIGUSR1);
  }
  printf("%d %d\n", sent, received);
}
