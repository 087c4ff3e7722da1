#include <stdio.h>
#include <string.h>
#include "mix.h"

static int report(const char *word) {
  return printf("%s %u\n", word, mix(digest(word, strlen(word)), 1));
}

int main(int count, char **words) {
  int written = 0;
  for (int i = 1; i < count; i++) written += report(words[i]); /* @main */
  return !written;
}
