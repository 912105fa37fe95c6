/* Its table holds an address, which would be wrong wherever the code is loaded. */
static long twice(long n) { return 2 * n; }
long (*volatile operation)(long) = twice;

long service_main(long command, long arg0) { return operation(command + arg0); }
