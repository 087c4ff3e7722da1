long in_c(long seed) {
  for (volatile long i = 0; i < 10000; i++) {}
  return seed;
}
