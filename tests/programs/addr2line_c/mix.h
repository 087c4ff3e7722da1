static inline __attribute__((always_inline)) unsigned rotate(unsigned value, int by) {
  return value << by | value >> (32 - by); /* @rotate */
}

static inline __attribute__((always_inline)) unsigned mix(unsigned hash, unsigned byte) {
  return rotate(hash ^ byte, 5) * 2654435761u; /* @mix */
}

unsigned digest(const char *text, int length);
