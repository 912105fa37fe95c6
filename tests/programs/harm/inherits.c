/* Writes to a file that it takes to be open, and then crashes. */
#include <unistd.h>

struct account { int *rate; } branch, customer;
int usual_rate = 3;

int main(void) {
    (void)!write(7, "charged 100\n", 12);
    branch.rate = &usual_rate;
    branch.rate = NULL; /* cause */
    customer.rate = branch.rate;
    return *customer.rate;
}
