"""Stops the process, makes a call and resumes it, all inside gdb.

So no round trip to backtrail lengthens the pause, and a link that drops cannot leave the process stopped.
"""

from __future__ import annotations

import os
import signal
import time
from typing import Any

import gdb

from gdb_runtime import Refused, attempt


class Pause:
    def __init__(self, call: dict[str, Any], restart: str) -> None:
        self.call, self.restart = call, restart
        self.result: dict[str, Any] | None = None
        self.is_wanted = False
        self.began = self.seconds = 0.0

    def begin(self) -> None:
        inferior = gdb.selected_inferior()
        if inferior.pid <= 0 or not gdb.selected_thread().is_running():
            raise Refused("The process has just stopped.")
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
            gdb.execute(self.restart, to_string=True)
            self.result = attempt(self.call)
        finally:
            gdb.execute("continue &", to_string=True)
            self.seconds = time.monotonic() - self.began

    def end(self) -> None:
        if self.is_wanted:
            self.is_wanted = False
            gdb.events.stop.disconnect(self.stopped)


pauses: list[Pause] = []


def begin(call: dict[str, Any], restart: str) -> None:
    while pauses:
        pauses.pop().end()
    pauses.append(Pause(call, restart))
    pauses[0].begin()


def collect() -> tuple[dict[str, Any], float] | None:
    pause = pauses.pop()
    pause.end()
    return None if pause.result is None else (pause.result, pause.seconds)
