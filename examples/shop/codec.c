#include <stddef.h>

unsigned checksum(const unsigned char *buf, size_t len)
{
    unsigned sum = 7;
    for (size_t i = 0; i < len; i++)
        sum = sum * 31 + buf[i];
    return sum;
}
