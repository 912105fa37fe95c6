"""One stimulus for any version of the pump controller. Compare two of its recordings."""

import backtrail

SET_FLOW, CALIBRATE = 2, 3
REQUESTS = [(SET_FLOW, 1, 1200), (CALIBRATE, 1, 90), (SET_FLOW, 2, 9000)]

target = backtrail.connect()
target.run_until("idle")
for function in ("dispatch", "handle_calibrate", "apply_flow", "enable_channel"):
    target.hook(function)

for request in REQUESTS:
    for name, value in zip(("command", "arg0", "arg1", "doorbell"), (*request, 1)):
        target.write(f"mailbox.{name}", value)
    target.run_until("idle")
    print(request, "->", target.read_int("mailbox.result", signed=True))

target.snapshot("ctrl", label="end")
