// Spends its time in a header's function, which is inlined through a lambda into `digest`.
#include "mixer.h"
#include <ctime>

[[gnu::noinline]] unsigned long digest(const std::vector<long> &items) {
    unsigned long sum = 1;
    mixer::each(items, [&](long item) { sum = mixer::stir(sum, item); }); // CALL
    return sum;
}

int main() {
    std::vector<long> items(100000, 3);
    while (std::clock() < CLOCKS_PER_SEC / 5) items[0] = digest(items);
}
