// kind: deadlock
#include <mutex>

class Cache {
    std::mutex guard;

public:
    int size()
    {
        std::lock_guard<std::mutex> lock(guard); // FAULT
        return 0;
    }

    int add()
    {
        std::lock_guard<std::mutex> lock(guard); // CAUSE
        return size();
    }
};

int main()
{
    return Cache().add();
}
