/* Only Ledger.Audit calls this, so the program's link leaves it out. */

static const long weights[] = {7, 3, 1};

long ledger_checksum(long number) {
  long sum = 0;
  for (int place = 0; number > 0; place++, number /= 10)
    sum += weights[place % 3] * (number % 10);
  return sum;
}
