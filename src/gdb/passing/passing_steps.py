"""Takes up a step again. gdb forgets it at any stop, also at one that is nobody's business."""

from __future__ import annotations

import gdb

import gdb_hidden

RESUMABLE = ("next", "step", "finish")
OTHERS = ("nexti", "stepi", "until", "advance")


def line_of(frame: gdb.Frame) -> int:
    return int(frame.find_sal().line)


class Step:
    def __init__(self, command: str) -> None:
        self.command, self.thread = command, gdb.selected_thread()
        self.frame = gdb.selected_frame() if command == "finish" else gdb.newest_frame()
        self.line = line_of(self.frame)

    def rest(self) -> str:
        """Selects where the step goes on from, and gives the verdict that takes it on."""
        self.thread.switch()
        if self.command not in RESUMABLE or not self.frame.is_valid():
            return "arrived"
        if self.command == "finish":
            self.frame.select()
            return "finish"
        callee = self.frame.newer()
        if callee is None:
            return self.command if line_of(self.frame) == self.line else "arrived"
        callee.select()
        return "return"


class Steps:
    def __init__(self) -> None:
        self.current: Step | None = None
        # The one that the latest stop has ended.
        self.ended: Step | None = None
        self.is_taking_up = self.has_moved = False

    def before(self, command: str) -> None:
        if self.is_taking_up:
            return
        try:
            will_fail = command == "finish" and gdb.selected_frame().older() is None
            self.current = None if will_fail else Step(command)
        except gdb.error:
            # The command fails for the same reason.
            self.current = None

    def stopped(self) -> None:
        if self.has_moved:
            self.ended, self.current, self.has_moved = self.current, None, False

    def resumed(self) -> None:
        self.is_taking_up, self.has_moved = False, True

    def take_up(self) -> str | None:
        """`None` if no step was under way, or its thread is gone."""
        step = self.ended
        if step is None or not step.thread.is_valid():
            return None
        verdict = step.rest()
        if verdict != "arrived":
            self.current, self.is_taking_up = step, True
        return verdict


steps = Steps()
for name in RESUMABLE + OTHERS:
    gdb_hidden.before(name, __name__, f"steps.before('{name}')")
