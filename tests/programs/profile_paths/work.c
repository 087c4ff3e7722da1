long in_c(long seed) {
  for (volatile long i = 0; i < 3000; i++) {}
  return seed;
}
