// Reading an element of `tally` changes it, as it does for a std::map.
struct Tally {
    int reads = 0;
    int operator[](int) { return ++reads; }
    int size() { return ++reads; }
};

Tally tally;

int visit(int round, int *values) { return values[round]; }

int main() {
    int values[] = {tally[0], tally.size(), 7};
    for (int round = 0; round < 3; round++) visit(round, values);
}
