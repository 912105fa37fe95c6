/* A service to inject into the pump controller. It has no absolute address, so it runs wherever it is put. */
#include <stdint.h>

enum { CMD_MIX = 0x80, CMD_RAMP_STEPS, CMD_TICKET };

static uint64_t greatest_common_divisor(uint64_t a, uint64_t b) {
    return b == 0 ? a : greatest_common_divisor(b, a % b);
}

int64_t service_main(uint64_t command, uint64_t arg0, uint64_t arg1) {
    static uint64_t tickets;
    switch (command) {
    case CMD_MIX: /* The shortest cycle in which two flows both deliver whole doses. */
        return arg0 && arg1 ? arg0 / greatest_common_divisor(arg0, arg1) * arg1 : 0;
    case CMD_RAMP_STEPS: { /* Never returns for a step of 0. */
        volatile int64_t steps = 0;
        for (uint64_t flow = 0; flow < arg0; flow += arg1)
            steps++;
        return steps;
    }
    case CMD_TICKET:
        return ++tickets;
    default:
        return -1;
    }
}
