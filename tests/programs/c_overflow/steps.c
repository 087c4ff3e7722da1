long odd_step(long level, long depth);

long even_step(long level, long depth)
{
    if (level >= depth)
        return *(volatile long *) 0;
    return odd_step(level + 1, depth) + 1;
}

long odd_step(long level, long depth)
{
    volatile char room[24] = {1};
    return even_step(level + 1, depth) + room[0];
}
