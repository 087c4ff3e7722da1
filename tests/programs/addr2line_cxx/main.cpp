namespace shop {
struct Cart {
  int total(int count);
};
int Cart::total(int count) { return count * 3; }
}

int main(int count, char **) { return shop::Cart().total(count); }
