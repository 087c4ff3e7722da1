/* It behaves as musl does: it has no unwind rows. */
#include <pthread.h>
#include <time.h>

void spin(void) {
  for (volatile int count = 0; count < 1000000; count++) {}
}

static void *spin_for_ever(void *unused) {
  for (;;) spin();
}

void spin_in_a_thread(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, spin_for_ever, NULL);
}

/* Runs for 1 ms of processor time. */
static void *spin_once(void *unused) {
  struct timespec start, now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
  do {
    for (volatile int count = 0; count < 30000; count++) {}
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  } while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < 990000);
  return NULL;
}

void spin_in_a_brief_thread(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, spin_once, NULL);
  pthread_join(thread, NULL);
}

/* Reads a byte, with GHC's BaseReg put to other use. */
void await_input(void) {
  char byte;
  long call = 0;
  __asm__ volatile("mov %%r13, %%r9; mov $-1, %%r13; syscall; mov %%r9, %%r13"
                   : "+a"(call)
                   : "D"(0), "S"(&byte), "d"(1)
                   : "rcx", "r9", "r11", "memory");
}
