// kind: uncaught-exception
// says: std::out_of_range
#include <vector>
#include <cstdio>
struct Menu { std::vector<int> items{1,2,3}; size_t selected = 0;
  void up() {
    selected--; // CAUSE
  }
  int current() { return items.at(selected); } }; // FAULT
int main() { Menu m; m.current(); m.up(); printf("%d\n", m.current()); }
