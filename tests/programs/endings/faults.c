#include <stddef.h>

static void (*hook)(void);
static const long nothing[8];

int first_byte(const volatile char *text) {
  return *text; // @deref
}

void drop_badly(void *handle) { *(volatile int *)handle = 0; }

void set_hook(void (*function)(void)) { hook = function; }

void run_hook(void *unused) {
  hook();
  hook = NULL;
}

/* Writes one word too many. */
void wipe(const void **words, long count) {
  for (long i = 0; i <= count; i++) words[i] = &nothing[4];
}
