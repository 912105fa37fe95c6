// category: slow
// question: Why is it slow?
#include <cstdio>
#include <vector>

static long reading_at(std::vector<long> readings, int hour) // CAUSE => static long reading_at(const std::vector<long> &readings, int hour)
{
    return readings[hour];
}

int main()
{
    std::vector<long> readings(70000, 3);
    long total = 0;
    for (int hour = 0; hour < 70000; hour++)
        total += reading_at(readings, hour); // FAULT CAUSE
    std::printf("total: %ld\n", total);
}
