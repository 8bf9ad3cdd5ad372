static int twice(int v) { return v * 2; }

/* Adds up the doubles of n numbers,
   and works out one value for nothing. */
int total(const int *x, int n) {
  int unused = n * 7;
  int sum = 0, i = 0;
  do {
    sum += twice(x[i]) + n / 4;
  } while (++i < n);
  return sum;
}
