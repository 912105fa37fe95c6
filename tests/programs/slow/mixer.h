// Its functions are inlined into those of inlined.cpp.
#include <vector>

namespace mixer {
[[gnu::always_inline]] inline unsigned long stir(unsigned long sum, unsigned long item) {
    for (int round = 0; round < 64; round++) sum = sum * sum + item; // HOT
    return sum;
}

template <typename Each> [[gnu::always_inline]] inline void each(const std::vector<long> &items, Each take) {
    for (long item : items) take(item);
}
} // namespace mixer
