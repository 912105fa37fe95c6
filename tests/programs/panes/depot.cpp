#include <map>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

struct Crate {
    std::string label;
    double weight;
};

static int descend(int depth)
{
    if (depth == 0)
        throw std::runtime_error("the cellar is flooded");
    return descend(depth - 1) + 1;
}

int main()
{
    std::vector<Crate> crates{{"figs", 1.5}, {"nuts", 4}};
    std::map<std::string, int> stock{{"figs", 12}, {"nuts", 7}};
    auto spare = std::make_unique<Crate>(Crate{"salt", 9});
    std::vector<int> serials(1000000);
    std::iota(serials.begin(), serials.end(), 0);
    stock["nuts"] += 1;
    try {
        return descend(300);
    } catch (const std::exception &) {
        return stock["figs"];
    }
}
