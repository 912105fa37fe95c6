// kind: bad-access
// says: read-only
static char *greeting;

static void capitalise(char *text)
{
    text[0] -= 32; // FAULT
}

int main(void)
{
    greeting = "hello"; // CAUSE
    capitalise(greeting);
}
