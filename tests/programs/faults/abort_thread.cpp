// kind: abort
// says: std::thread
#include <thread>

int main()
{
    std::thread worker([] {});
} // FAULT
