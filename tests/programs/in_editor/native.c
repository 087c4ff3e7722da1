long triple(long n)
{
    return 3 * n; /* @triple */
}

void spin_in_c(void)
{
    for (volatile unsigned long turns = 0;; turns++)
        continue;
}
