// kind: bad-access
// says: kept the pointer
// The vector grows while it is being walked.
#include <vector>

struct Task { int depth; };

int main()
{
    Task root{0}, child{1};
    std::vector<Task *> open{&root, &root, &root};
    for (Task *task : open) {
        if (task->depth == 0) // FAULT
            open.push_back(&child); // CAUSE
    }
}
