// kind: uncaught-exception
// builds: -O0 | -O2
// says: std::invalid_argument
// says: no port given
#include <stdexcept>

[[gnu::noinline]] int parse_port(int count)
{
    if (count < 2)
        throw std::invalid_argument("no port given"); // FAULT
    return 80;
}

int main(int argc, char **)
{
    return parse_port(argc);
}
