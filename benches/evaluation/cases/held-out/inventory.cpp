// category: crash
// question: Why does it crash?
#include <cstdio>
#include <string>
#include <vector>

struct Item { std::string name; int stock; };

class Shelf {
    std::vector<Item> items;

public:
    void put(const std::string &name, int stock) { items.push_back({name, stock}); }

    std::size_t newest() const
    {
        return items.size(); // CAUSE => return items.size() - 1;
    }

    int stock_at(std::size_t slot) const
    {
        return items.at(slot).stock; // FAULT
    }
};

int main()
{
    Shelf shelf;
    shelf.put("bolts", 120);
    shelf.put("nuts", 80);
    std::size_t slot = shelf.newest();
    std::printf("newest has %d\n", shelf.stock_at(slot));
}
