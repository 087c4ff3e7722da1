long twice(long n)
{
    return 2 * n; // @in-c
} // @end-of-c
