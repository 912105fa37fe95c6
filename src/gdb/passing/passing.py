"""Judges the stops that may be nobody's business, and readies gdb to go on from them."""

from __future__ import annotations

import gdb

import gdb_hidden
from passing_forks import forks, processes
from passing_signals import signals
from passing_steps import steps


class Switch(gdb.Parameter):  # type: ignore[misc]
    """While it is off, gdb stops for signals and treats forks as it does by itself."""

    set_doc = show_doc = "Used by backtrail."

    def __init__(self) -> None:
        super().__init__("backtrail-passing", gdb.COMMAND_NONE, gdb.PARAM_BOOLEAN)
        self.value = True
        self.has_begun = False
        self.lent: set[str] = set()

    def get_set_string(self) -> str:
        if self.value:
            signals.handle(self.lent, "nostop noprint")
            self.lent, signals.managed = set(), None
            if forks.is_ours() and len(processes()) > 1:
                forks.schedule_all()
        else:
            forks.lift()
            signals.arm(set())
            self.lent |= signals.all_managed()
            signals.handle(self.lent, "stop print")
        return ""


switch = Switch()
# The process of the latest stop, while gdb has it.
last_stopped = 0


def begin(stop_signals: list[str], follows_forks: bool) -> None:
    """A gdb that was rejoined goes on as it began."""
    if not switch.has_begun:
        switch.has_begun, forks.is_wanted = True, follows_forks
        signals.begin(stop_signals)
        gdb.events.cont.connect(on_resume)
        gdb.events.stop.connect(on_stop)
        gdb.events.exited.connect(on_exit)


def on_resume(_: object) -> None:
    """gdb tells of a resume before it inserts the breakpoints, and also when a thread or a child is born."""
    steps.resumed()
    forks.note_children()
    inferior = gdb.selected_inferior()
    # In the middle of an attach through gdbserver, any command makes gdb abort.
    is_attaching = inferior.was_attached and inferior.pid != last_stopped
    if not switch.value or is_attaching:
        return
    try:
        signals.before_move(processes(), bool(forks.children))
        forks.before_move()
    except gdb.error:
        # Some targets cannot catch a fork.
        pass


def on_stop(_: object) -> None:
    global last_stopped
    last_stopped = gdb.selected_inferior().pid
    steps.stopped()


def on_exit(_: object) -> None:
    global last_stopped
    last_stopped = 0


def judge(signal: str | None, has_exited: bool, has_returned: bool) -> str:
    """Gives a `Verdict`. `has_returned` tells that the move of a `return` verdict came to its end."""
    if not switch.value:
        return "show"
    if has_exited:
        # Only some versions of gdb tell of a stop then.
        steps.stopped()
        if not (forks.is_ours() and forks.children and select_survivor()):
            return "show"
    elif signal:
        is_dropped = signal == "SIGHUP" and forks.drop_hang_up()
        if not (is_dropped or signals.is_handled(signal) or signal in signals.armed and forks.is_dismissal(signal)):
            return "show"
    elif forks.let_leave():
        select_survivor()
    elif not has_returned:
        return "show"
    for listener in gdb_hidden.passers:
        listener()
    return steps.take_up() or "continue"


def select_survivor() -> bool:
    threads = [thread for process in processes() for thread in process.threads()]
    for thread in sorted(threads, key=lambda thread: thread.global_num):
        try:
            thread.switch()
            gdb.newest_frame()
            break
        except gdb.error:
            # Its process has ended too, and gdb has yet to hear of that.
            pass
    return bool(threads)


def end_children() -> None:
    forks.end_children()
