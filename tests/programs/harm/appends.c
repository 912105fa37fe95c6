/* Books a payment, and then crashes on a pointer that was copied twice. */
#include <stdio.h>

struct account { int *rate; } head_office, branch, customer;
int usual_rate = 3;

int main(void) {
    FILE *ledger = fopen("ledger.txt", "a");
    fputs("charged 100\n", ledger);
    fclose(ledger);
    head_office.rate = &usual_rate;
    head_office.rate = NULL; /* cause */
    branch.rate = head_office.rate;
    customer.rate = branch.rate;
    return *customer.rate;
}
