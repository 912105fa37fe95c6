"""Which fields does a SET_FLOW request set, and in what order?"""

import backtrail

SET_FLOW = 2

target = backtrail.connect()
target.run_until("idle")
before = target.snapshot("ctrl", label="before")

target.hook("dispatch", on_return=lambda hit: print("dispatch returned", hit.value))
target.watch("ctrl", lambda hit: print(f"{hit.by} set", *hit.changes))
target.write("mailbox.command", SET_FLOW)
target.write("mailbox.arg0", 1)
target.write("mailbox.arg1", 1200)
target.write("mailbox.doorbell", 1)
target.run_until("idle")

changes = target.diff(before, target.snapshot("ctrl", label="after"))
target.note(f"SET_FLOW sets {', '.join(change.field for change in changes)}.")
