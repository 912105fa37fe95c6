// kind: none
// It does much that looks like a fault, and recovers from all of it.
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

static sigjmp_buf probe;

int main()
{
    puts("free(): invalid pointer\n*stopped,reason=\"signal-received\",signal-name=\"SIGSEGV\"");
    signal(SIGUSR1, [](int) {});
    raise(SIGUSR1);
    signal(SIGSEGV, [](int) { siglongjmp(probe, 1); });
    if (!sigsetjmp(probe, 1))
        *static_cast<volatile int *>(nullptr) = 1;
    try {
        throw std::runtime_error("caught");
    } catch (const std::exception &) {
    }
    return system("exit 1") == 0;
}
