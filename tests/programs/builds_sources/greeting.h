#define GREETING "counting"
