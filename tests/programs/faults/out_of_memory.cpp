// kind: out-of-memory
#include <vector>

int main(int argc, char **)
{
    std::vector<char> image(static_cast<std::size_t>(argc) << 60); // FAULT
}
