"""Stops the process, answers a query and resumes it, all inside gdb.

So no round trip to backtrail lengthens the pause, and a link that drops cannot leave the process stopped.
"""

from __future__ import annotations

import json
import os
import signal
import time
from typing import Any

import gdb

import live_queries


class Pause:
    def __init__(self, request: dict[str, Any]) -> None:
        self.request = request
        self.prepared = live_queries.prepare(request)
        self.result: dict[str, Any] | None = None
        self.is_wanted = False
        self.began = 0.0

    def begin(self) -> None:
        inferior = gdb.selected_inferior()
        if inferior.pid <= 0 or not gdb.selected_thread().is_running():
            raise gdb.GdbError("The process has just stopped.")
        gdb.events.stop.connect(self.stopped)
        self.is_wanted, self.began = True, time.monotonic()
        os.kill(inferior.pid, signal.SIGSTOP)

    def stopped(self, event: Any) -> None:
        # After a breakpoint or a crash that came first, the process stays where it is.
        if getattr(event, "stop_signal", None) == "SIGSTOP" and self.result is None:
            # gdb is still in the middle of the stop.
            gdb.post_event(self.read)

    def read(self) -> None:
        if not self.is_wanted:
            return
        try:
            gdb.execute(self.request["restart"], to_string=True)
            self.result = live_queries.answer(self.request, self.prepared)
        finally:
            gdb.execute("continue &", to_string=True)
            if self.result is not None:
                self.result["paused"] = time.monotonic() - self.began

    def end(self) -> None:
        if self.is_wanted:
            self.is_wanted = False
            gdb.events.stop.disconnect(self.stopped)


pauses: list[Pause] = []


def begin(request: str) -> None:
    while pauses:
        pauses.pop().end()
    pauses.append(Pause(json.loads(request)))
    pauses[0].begin()


def collect() -> None:
    """Prints nothing if the process did not stop for this pause."""
    pause = pauses.pop()
    pause.end()
    if pause.result is not None:
        live_queries.print_answer(pause.result)
