// Spends its time on the line marked HOT, in a template in an anonymous namespace, on a second thread.
#include <ctime>
#include <pthread.h>
#include <thread>
#include <vector>

namespace {
template <typename T> struct Summer {
    __attribute__((noinline)) T operator()(const std::vector<T> &items) const {
        T sum = 0;
        for (size_t i = 0; i < items.size(); i++) sum = sum * 31 + items.at(i); // HOT
        return sum;
    }
};
} // namespace

int main() {
    std::thread worker([] {
        pthread_setname_np(pthread_self(), "sum worker 1");
        std::vector<unsigned> items(1000000, 3);
        while (std::clock() < CLOCKS_PER_SEC / 2)
            items[0] = Summer<unsigned>()(items);
    });
    worker.join();
}
