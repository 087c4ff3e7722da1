#include <wchar.h>

long greetings;
static long state = 7;

void greet(long times) {
  const char *latin = "caf\xe9";
  const wchar_t *wide = L"wide";
  char name[] = "ann";
  greetings += times + state++; /* @greet */
}
