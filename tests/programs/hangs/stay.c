#include <unistd.h>

int stay(void)
{
    for (;;)
        sleep(600); // @stay
}
