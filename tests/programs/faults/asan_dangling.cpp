// kind: use-after-free
// builds: -fsanitize=address
#include <vector>

int main()
{
    std::vector<int> scores{1};
    int &first = scores[0];
    scores.push_back(2); // CAUSE
    return first; // FAULT
}
