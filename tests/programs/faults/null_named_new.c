// kind: null-dereference
// says: `new->class` is NULL
// In C, the keywords of C++ are ordinary names.
struct kind { int size; } small = { 1 };
struct item { struct kind *class; } item = { &small };

int main(void)
{
    struct item *new = &item;
    new->class = 0; // CAUSE
    return new->class->size; // FAULT
}
