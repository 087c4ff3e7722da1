int twice(int n)
{
    int result = n * 2; // @twice-1
    return result;      // @twice-2
}                       // @twice-3
