#include <stdio.h>

static int square(int n)
{
    int result = n * n;
    return result;
}

int main(void)
{
    int total = 0;
    for (int i = 1; i < 4; i++)
        total += square(i);
    printf("%d\n", total);
    return 0;
}
