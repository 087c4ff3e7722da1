/* A shared library whose variables have the names that a Haskell program might give its own. */
static const double one = 1.0;
enum kind { none, some };
static enum kind last;
long total = 41;

double use(enum kind kind) {
  last = kind;
  return one + last + total;
}
