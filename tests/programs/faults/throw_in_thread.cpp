// kind: uncaught-exception
// builds: -O0 | -O2
// says: Timeout
// Hundreds of exceptions are caught before one leaves a noexcept function on a thread.
#include <string>
#include <thread>

struct Timeout { int seconds; };

[[gnu::noinline]] static void poll_device(int attempt)
{
    std::string name(40, 'x');
    if (attempt < 300)
        throw attempt;
    throw Timeout{3}; // FAULT
}

int main()
{
    std::thread([]() noexcept {
        for (int attempt = 0;; attempt++) {
            try {
                poll_device(attempt);
            } catch (int) {
            }
        }
    }).join();
}
