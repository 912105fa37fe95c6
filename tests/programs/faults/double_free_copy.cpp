// kind: double-free
struct Buffer {
    char *bytes = new char[4000];
    ~Buffer() { delete[] bytes; } // FAULT CAUSE
};

static void inspect(Buffer) {}

int main()
{
    Buffer buffer, other;
    inspect(buffer);
}
