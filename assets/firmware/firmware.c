/* A pump controller for QEMU's RISC-V `virt` machine. Build it with -DVERSION=1 or -DVERSION=2.
 *
 * It serves a few requests of its own at start-up, and then polls the mailbox for more. */
#include <stdint.h>

/* Version 2 calibrates at the factory, so its field build leaves the handler out. */
#define HAS_CALIBRATION (VERSION == 1)

enum command { CMD_PING = 1, CMD_SET_FLOW, CMD_CALIBRATE, CMD_STOP, CMD_CHECKSUM, CMD_PULSE, CMD_HALT };
enum mode { MODE_OFF, MODE_IDLE, MODE_RUNNING };
enum { CHANNELS = 8, MAX_FLOW = 5000, FIRST_SERVICE_COMMAND = 0x80 };
enum { ERR_UNKNOWN = -1, ERR_RANGE = -2, ERR_NO_SERVICE = -3 };

struct channel {
    uint32_t flow;
    uint32_t limit;
    uint16_t gain;
    uint8_t enabled : 1;
    uint8_t calibrated : 1;
};

struct control {
    uint32_t magic;
    uint32_t version;
    enum mode mode;
    uint32_t last_command;
    uint64_t setpoint;
    uint64_t requests;
    uint32_t errors;
    uint32_t pulses;
    struct channel channels[CHANNELS];
    uint8_t history[256];
};

/* The host fills in a request and sets the doorbell. The firmware answers and clears it. */
struct mailbox {
    uint32_t doorbell;
    uint32_t command;
    uint64_t arg0;
    uint64_t arg1;
    int64_t result;
};

typedef int64_t handler(uint64_t arg0, uint64_t arg1);

volatile struct control ctrl;
volatile struct mailbox mailbox;

/* Room for code that the host loads, and its entry point. */
__attribute__((aligned(16))) uint8_t service_area[4096];
int64_t (*volatile service_entry)(uint64_t command, uint64_t arg0, uint64_t arg1);

static void print(const char *text) {
    while (*text)
        *(volatile char *)0x10000000 = *text++;
}

static void print_number(int64_t number) {
    char digits[21], *first = &digits[20];
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    *first = 0;
    do
        *--first = '0' + rest % 10;
    while (rest /= 10);
    print(number < 0 ? "-" : "");
    print(first);
}

void enable_channel(unsigned channel) {
    ctrl.channels[channel].enabled = 1;
    ctrl.mode = MODE_RUNNING;
}

void apply_flow(unsigned channel, uint32_t flow) {
    ctrl.setpoint = ctrl.setpoint - ctrl.channels[channel].flow + flow;
    ctrl.channels[channel].flow = flow;
}

uint32_t pulse(uint32_t width) {
    return ++ctrl.pulses + width;
}

/* Of the first `count` entries of the history. */
uint32_t checksum(unsigned count) {
    return count == 0 ? 7 : checksum(count - 1) * 31 + ctrl.history[count - 1];
}

int64_t handle_ping(uint64_t token, uint64_t) {
    return token + 1;
}

int64_t handle_set_flow(uint64_t channel, uint64_t flow) {
    if (channel >= CHANNELS)
        return ERR_RANGE;
#if VERSION == 1
    if (flow > ctrl.channels[channel].limit)
        return ERR_RANGE;
    apply_flow(channel, flow);
    enable_channel(channel);
#else
    if (flow > ctrl.channels[channel].limit)
        flow = ctrl.channels[channel].limit;
    enable_channel(channel);
    apply_flow(channel, flow);
#endif
    return flow;
}

int64_t handle_calibrate(uint64_t channel, uint64_t gain) {
    if (channel >= CHANNELS)
        return ERR_RANGE;
    ctrl.channels[channel].gain = gain;
    ctrl.channels[channel].calibrated = 1;
    return 0;
}

int64_t handle_stop(uint64_t, uint64_t) {
    ctrl.mode = MODE_IDLE;
    for (unsigned channel = 0; channel < CHANNELS; channel++)
        ctrl.channels[channel].enabled = 0;
    return 0;
}

int64_t handle_checksum(uint64_t count, uint64_t) {
    return count > 64 ? (int64_t)ERR_RANGE : checksum(count);
}

int64_t handle_pulse(uint64_t count, uint64_t width) {
    while (count--)
        pulse(width);
    return ctrl.pulses;
}

/* Powers the machine off, through its test device. */
int64_t handle_halt(uint64_t, uint64_t) {
    *(volatile uint32_t *)0x100000 = 0x5555;
    return 0;
}

int64_t handle_unknown(uint64_t, uint64_t) {
    return ERR_UNKNOWN;
}

handler *handlers[8] = {
    [CMD_PING] = handle_ping,
    [CMD_SET_FLOW] = handle_set_flow,
#if HAS_CALIBRATION
    [CMD_CALIBRATE] = handle_calibrate,
#endif
    [CMD_STOP] = handle_stop,
    [CMD_CHECKSUM] = handle_checksum,
    [CMD_PULSE] = handle_pulse,
    [CMD_HALT] = handle_halt,
};

#if VERSION == 2
void report_error(int64_t error) {
    print("error ");
    print_number(error);
    print("\n");
}
#endif

int64_t dispatch(uint32_t command, uint64_t arg0, uint64_t arg1) {
    int64_t result;
    ctrl.last_command = command;
    ctrl.history[ctrl.requests % sizeof ctrl.history] = command;
    ctrl.requests++;
    if (command >= FIRST_SERVICE_COMMAND)
        result = service_entry ? service_entry(command, arg0, arg1) : ERR_NO_SERVICE;
    else if (command < sizeof handlers / sizeof *handlers && handlers[command])
        result = handlers[command](arg0, arg1);
    else
        result = handle_unknown(arg0, arg1);
    if (result < 0) {
        ctrl.errors++;
#if VERSION == 2
        report_error(result);
#endif
    }
    return result;
}

void control_init(void) {
    ctrl.magic = 0x504d5550;
    ctrl.version = VERSION;
    for (unsigned channel = 0; channel < CHANNELS; channel++) {
        ctrl.channels[channel].limit = MAX_FLOW;
        ctrl.channels[channel].gain = 100;
    }
    ctrl.mode = MODE_IDLE;
}

void self_test(void) {
    dispatch(CMD_PING, 41, 0);
    dispatch(CMD_CALIBRATE, 0, 120);
    dispatch(CMD_SET_FLOW, 0, 250);
    dispatch(CMD_CHECKSUM, 3, 0);
    dispatch(CMD_STOP, 0, 0);
}

/* Called once after each request, before the wait for the next. */
void idle(void) {
    __asm__ volatile("");
}

int main(void) {
    control_init();
    self_test();
    print("pump controller ");
    print_number(VERSION);
    print(" ready\n");
    for (;;) {
        idle();
        while (!mailbox.doorbell)
            ;
        /* The host may have loaded code. */
        __asm__ volatile(".insn i 0x0f, 1, x0, x0, 0" ::: "memory"); /* fence.i */
        mailbox.result = dispatch(mailbox.command, mailbox.arg0, mailbox.arg1);
        mailbox.doorbell = 0;
    }
}

/* The loader has zeroed .bss. */
__attribute__((naked, section(".text.entry"))) void _start(void) {
    __asm__("la sp, stack_top\n call main");
}
