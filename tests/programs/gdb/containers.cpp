// A process that keeps running, with one of every standard container. Its argument is the size of the big maps.
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <vector>

enum class EntityID : unsigned {};
enum class Color { Red, Green = 5 };

struct Cell {
    char x;
    long y;
    bool operator<(const Cell &other) const { return std::tie(y, x) < std::tie(other.y, other.x); }
};

struct Entity {
    std::string name;
    float health;
    bool alive;
    Color color;
    Entity *ally;
};

struct ByLastDigit {
    bool operator()(int a, int b) const { return std::make_pair(a % 10, a) < std::make_pair(b % 10, b); }
};

struct Scramble {
    size_t operator()(int n) const { return n * 7919u + 13; }
};

namespace game {
std::unordered_map<EntityID, std::unique_ptr<Entity>> entities;
}

volatile long ticks;
// The C library's frames have locals of this name.
static int flags = 77;
std::map<int, int> squares;
std::map<std::string, long> by_name;
std::unordered_map<long, int> hashed;
std::unordered_map<std::string, int> lengths;
std::map<int, int, std::greater<int>> descending{{1, 10}, {2, 20}, {3, 30}};
std::map<int, int, ByLastDigit> odd_order;
std::unordered_map<int, int, Scramble> odd_hash;
std::map<Cell, std::string> grid{{{2, 9}, "tree"}, {{9, 2}, "rock"}, {{3, 3}, "pond"}};
std::map<std::tuple<int, std::string>, double> tupled{{{1, "a"}, 0.5}};
std::map<Color, char> colors{{Color::Red, 'r'}, {Color::Green, 'g'}};
std::multimap<int, std::string> multi{{1, "a"}, {2, "b"}, {2, "c"}, {2, "d"}, {3, "e"}};
std::unordered_multimap<int, int> hashed_multi{{1, 5}, {1, 5}, {2, 6}};
std::set<char> letters{'a', 'b'};
std::multiset<int> repeated{4, 4, 7};
std::unordered_set<int> lone{-8};
std::unordered_multiset<int> twice{3, 3};
std::vector<int> numbers{10, 20, 30};
std::vector<bool> bits(70);
std::deque<int> queue;
std::list<short> chain{1, 2, 3};
std::array<double, 2> fixed{0.25, -1};
std::map<int, int> empty;
std::shared_ptr<std::vector<std::string>> shared(new std::vector<std::string>{"caf\xc3\xa9", std::string(5000, 'x')});
std::unique_ptr<std::vector<int>> nothing;
std::list<int> &cyclic = *new std::list<int>{1, 2, 3};
std::vector<int> &backwards = *new std::vector<int>{1, 2, 3};

int add(int a, int b) { return a + b + flags - 77; }

int hang() {
    for (;;) usleep(1000);
}

int crash() { return *(volatile int *)nullptr; }

static void corrupt() {
    // Both links of the second node lead to itself, and the vector ends before it starts.
    void **node = (void **)&*++cyclic.begin() - 2;
    node[0] = node[1] = node;
    ((char **)&backwards)[1] -= 64;
}

int main(int argc, char **argv) {
    int size = argc > 1 ? atoi(argv[1]) : 1000;
    for (int n = 0; n < size; n++) {
        squares[n] = n % 40000 * (n % 40000);
        by_name["key" + std::to_string(n)] = n;
        hashed[-n] = n;
    }
    for (int n = 0; n < 100; n++) odd_order[n] = odd_hash[n] = lengths[std::string(n, 'k')] = n;
    for (int n = 0; n < 3000; n++) n % 2 ? queue.push_back(n) : queue.push_front(n);
    bits[69] = true;
    Entity *hero = new Entity{"hero", 0.1f, true, Color::Green, nullptr};
    hero->ally = hero;
    game::entities[EntityID(1002)].reset(hero);
    corrupt();
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    puts("ready");
    fflush(stdout);
    for (;; ticks++) usleep(1000);
}
