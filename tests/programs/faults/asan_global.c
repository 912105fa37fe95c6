// kind: buffer-overflow
// builds: -fsanitize=address
int days[12]; // CAUSE

int main(int argc, char **argv)
{
    return days[11 + argc]; // FAULT
}
