// kind: bad-access
// The listener is deleted while the list still has it.
#include <cstdio>
#include <vector>

struct Listener {
    virtual ~Listener() = default;
    virtual void notify(int event) { std::printf("%d\n", event); }
};

int main()
{
    std::vector<Listener *> listeners{new Listener, new Listener};
    delete listeners[1]; // CAUSE
    for (auto *listener : listeners)
        listener->notify(1); // FAULT
}
