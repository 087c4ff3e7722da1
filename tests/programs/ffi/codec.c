#include <stddef.h>

unsigned frame_checksum(const unsigned char *buf, size_t len)
{
    unsigned sum = 7;
    for (size_t i = 0; i < len; i++)
        sum = sum * 31 + buf[i]; // @crash
    return sum;
}

int each_channel(void (*visit)(const char *))
{
    static const char *const names[] = { "orders", "audit" };
    for (int i = 0; i < 2; i++) visit(names[i]); // @visit
    return 2;
}
