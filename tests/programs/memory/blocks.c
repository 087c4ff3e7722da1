#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static sem_t done;

static void *filled(size_t size) {
  void *volatile block = malloc(size);
  return memset(block, 'a', size);
}

/* Leaves 500 blocks of 200 bytes and 500 of 88, with freed ones in the tcache and the fast bins. */
static void *work(void *is_large) {
  void *volatile blocks[2000];
  for (int n = 0; n < 2000; n++) blocks[n] = filled(n < 1000 ? 200 : 88);
  if (is_large) /* More than one of an arena's heaps holds. */
    for (int n = 0; n < 700; n++) { void *volatile block = malloc(100000); (void)block; }
  for (int n = 0; n < 2000; n += 2) free(blocks[n]);
  sem_post(&done);
  for (;;) pause();
}

void scatter(void) {
  sem_init(&done, 0, 0);
  for (long n = 0; n < 3; n++) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, (void *)(long)(n == 0));
    while (sem_wait(&done)) {}
  }
  for (int n = 0; n < 5; n++) filled(3000000);
}

/* Frees 60 MB, between small blocks that keep it from being given back. */
void fragment(void) {
  static void *volatile large[2000], *volatile small[2000];
  for (int n = 0; n < 2000; n++) large[n] = filled(30000), small[n] = filled(2000);
  for (int n = 0; n < 2000; n++) free(large[n]);
}

/* Holds 40 MB in a list whose links point into the middle of its blocks. */
void keep_list(void) {
  static char *volatile head;
  for (int n = 0; n < 10000; n++) {
    char **block = filled(4000);
    block[0] = head;
    head = (char *)block + 64;
  }
}

void print_counts(void) {
  struct mallinfo2 counts = mallinfo2();
  dprintf(1, "%zu\n", counts.uordblks + counts.hblkhd);
}
