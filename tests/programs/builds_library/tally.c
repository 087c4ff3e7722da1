int tally(int n) { return n + 1; }
