// A shop's prices. `discounted` is wrong for exactly ten pieces, and `price` throws for an unknown article.
#include <cstdlib>
#include <map>

inline int price(const std::map<int, int> &prices, int article) {
    return prices.at(article);
}

inline int discounted(int cents, int pieces) {
    int total = cents * pieces;
    if (pieces > 10)
        total -= total / 10;
    return total;
}

inline void must_be_positive(int pieces) {
    if (pieces <= 0)
        std::abort();
}
