// kind: uncaught-exception
// says: map::at
#include <map>

static int price(int item)
{
    return std::map<int, int>{}.at(item); // CAUSE
}

int main()
{
    try {
        return price(3);
    } catch (...) {
        throw; // FAULT
    }
}
