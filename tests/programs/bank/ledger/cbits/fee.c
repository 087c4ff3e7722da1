int base_fee(void) { return 3; }
