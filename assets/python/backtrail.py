"""Drives the target of `backtrail run SCRIPT`, which puts this module on the script's path.

    import backtrail

    target = backtrail.connect()
    target.hook("dispatch", on_entry=lambda hit: print(hit.args))
    before = target.snapshot("ctrl")
    target.write("mailbox.doorbell", 1)
    target.run(duration=0.5)
    for change in target.diff(before, target.snapshot("ctrl")):
        print(change)

Every call passes backtrail's gate and goes into its recording.
"""

from __future__ import annotations

import json
import os
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

# A symbol, a field such as "ctrl.mode", "symbol+offset" or an address.
Place = str | int


class Error(Exception):
    """A call failed, or the gate denied it. `result` is what the tool still had to tell."""

    def __init__(self, message: str, result: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.result = result or {}


class MissingSymbol(Error):
    """The image has no such symbol. The recording has that as evidence."""


@dataclass(frozen=True)
class Change:
    field: str
    offset: int
    old: Any
    new: Any

    def __str__(self) -> str:
        return f"{self.field}: {self.old} -> {self.new}"


@dataclass(frozen=True)
class Hit:
    # "entry", "return" or "reached" of code; "write", "read" or "access" of memory.
    kind: str
    name: str
    depth: int
    thread: int
    args: dict[str, Any]
    # What the function returned.
    value: Any
    old: Any
    new: Any
    changes: list[Change]
    # The caller, or the function that touched the memory.
    by: str | None


@dataclass(frozen=True)
class Snapshot:
    session: str
    label: str
    address: int
    size: int
    values: dict[str, Any] = field(repr=False)

    def __getitem__(self, name: str) -> Any:
        """A field by its whole name, such as "ctrl.mode", or without its variable, such as "mode"."""
        matches = (value for key, value in self.values.items() if name in (key, key.partition(".")[2]))
        for value in matches:
            return value
        raise KeyError(name)


@dataclass(frozen=True)
class Run:
    # "duration", "max_stops", "reached", "stopped" or "exited".
    reason: str
    summary: str
    hits: list[Hit]
    # What the target printed.
    output: str


Callback = Callable[[Hit], object]


class Connection:
    def __init__(self, path: str) -> None:
        link = socket.socket(socket.AF_UNIX)
        link.connect(path)
        self._lines = link.makefile("rw", encoding="utf-8")

    def call(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        self._lines.write(json.dumps({"method": tool, "params": arguments}) + "\n")
        self._lines.flush()
        line = self._lines.readline()
        if not line:
            raise Error("backtrail has ended.")
        answer = json.loads(line)
        result: dict[str, Any] = answer["result"]
        if not answer["ok"]:
            raise (MissingSymbol if "missing" in result else Error)(answer["error"], result)
        return result


def _text(place: Place) -> str:
    return hex(place) if isinstance(place, int) else place


def _hit(raw: dict[str, Any]) -> Hit:
    plain = {name: raw[name] for name in ("kind", "name", "depth", "thread", "args", "value", "old", "new")}
    return Hit(
        **plain, changes=[Change(**it) for it in raw["changes"]], by=(raw["site"] or {}).get("function")
    )


class Target:
    def __init__(self, connection: Connection, session: str | None = None) -> None:
        self._connection, self._session = connection, session
        self._callbacks: dict[int, tuple[Callback | None, Callback | None]] = {}
        self._hits_seen = 0

    def tool(self, name: str, /, **arguments: Any) -> dict[str, Any]:
        """Any tool of the registry, a plugin's included."""
        return self._connection.call(name, arguments)

    def _on_target(self, name: str, /, **arguments: Any) -> dict[str, Any]:
        given = {**arguments, "session": self._session}
        return self.tool(name, **{key: value for key, value in given.items() if value is not None})

    def open(self, session: str, **subject: Any) -> Target:
        """One more target, such as `open("new", kernel="v2.elf")`."""
        self.tool("open_target", session=session, **subject)
        return Target(self._connection, session)

    def hook(
        self,
        place: Place,
        on_entry: Callback | None = None,
        on_return: Callback | None = None,
        *,
        pause: bool = True,
        hardware: bool = False,
    ) -> bool:
        """Gives whether the image has the symbol.

        The target waits while a callback runs, so that it can read and write. Without `pause` the callbacks
        come when the run is over, which is much faster.
        """
        stops = pause and bool(on_entry or on_return)
        arguments = {"target": _text(place), "kind": "hw" if hardware else None, "stop": stops}
        return self._set("set_breakpoint", arguments, on_entry, on_return)

    def watch(
        self,
        place: Place,
        on_hit: Callback | None = None,
        *,
        size: int | None = None,
        kind: str = "w",
        pause: bool = True,
    ) -> bool:
        """Like `hook`, for writes ("w"), reads ("r") or any access ("a")."""
        arguments = {"target": _text(place), "size": size, "kind": kind, "stop": pause and bool(on_hit)}
        return self._set("watch", arguments, on_hit, None)

    def _set(
        self, tool: str, arguments: dict[str, Any], first: Callback | None, last: Callback | None
    ) -> bool:
        try:
            self._callbacks[self._on_target(tool, **arguments)["id"]] = (first, last)
        except MissingSymbol:
            return False
        return True

    def unhook(self, place: Place | None = None) -> None:
        self._on_target("remove_hook", target=None if place is None else _text(place))

    def run(self, duration: float = 2, max_stops: int = 100_000) -> Run:
        """Leaves the target stopped. Time spent in callbacks does not count."""
        return self._run("run", "duration", duration, max_stops)

    def run_until(self, place: Place, timeout: float = 20, max_stops: int = 100_000) -> Run:
        """Raises `Error` if the place is not reached."""
        return self._run("run_until", "timeout", timeout, max_stops, target=_text(place))

    def _run(self, tool: str, time_argument: str, seconds: float, stops: int, **goal: str) -> Run:
        hits, output = [], ""
        while True:
            began = time.monotonic()
            try:
                ran = self._on_target(tool, **goal, **{time_argument: seconds}, max_stops=stops)
            except Error as error:
                self._deliver(error.result)
                raise
            seconds -= time.monotonic() - began
            stops -= ran["stops"]
            hits += self._deliver(ran)
            output += ran["output"]
            if ran["reason"] != "hit":
                return Run(ran["reason"], ran["summary"], hits, output)
            if seconds <= 0 or stops <= 0:
                reason, summary = "duration" if seconds <= 0 else "max_stops", "The budget ran out."
                if goal:
                    raise Error(f"{summary} {goal['target']} was not reached.", ran)
                return Run(reason, summary, hits, output)

    def _deliver(self, ran: dict[str, Any]) -> list[Hit]:
        """Hands the hits that have not been seen to their callbacks."""
        raws = []
        if ran.get("first_hit") == self._hits_seen:
            raws = ran["hits"]
            self._hits_seen += len(raws)
        while self._hits_seen < ran.get("next_hit", 0):
            page = self._on_target("list_hits", since=self._hits_seen, limit=5000)
            raws, self._hits_seen = raws + page["hits"], page["next"]
        hits = [_hit(raw) for raw in raws]
        for raw, hit in zip(raws, hits):
            callback = self._callbacks.get(raw["hook"], (None, None))[hit.kind == "return"]
            if callback:
                callback(hit)
        return hits

    def call(self, place: Place, *args: Place) -> Any:
        """Calls a function. A place among the arguments stands for its address."""
        return self._on_target("call_function", target=_text(place), args=list(args))["value"]

    def resolve(self, place: Place) -> int:
        return int(self._on_target("symbols_resolve", name=_text(place))["address"])

    def read(self, place: Place, size: int | None = None) -> bytes:
        return bytes.fromhex(self._on_target("memory_read", addr=_text(place), size=size)["hex"])

    def read_int(self, place: Place, size: int | None = None, *, signed: bool = False) -> int:
        result = self._on_target("memory_read", addr=_text(place), size=size)
        if "value" not in result:
            raise Error(f"{_text(place)} has {result['size']} bytes. Give a size of 1, 2, 4 or 8.")
        return int(result["signed" if signed else "value"])

    def write(self, place: Place, value: Place | bytes, size: int | None = None) -> None:
        """A number, bytes, or the address of a place."""
        content = {"data": value.hex()} if isinstance(value, (bytes, bytearray)) else {"value": _text(value)}
        self._on_target("memory_write", addr=_text(place), size=size, **content)

    def snapshot(
        self, place: Place, size: int | None = None, label: str | None = None, schema: str | None = None
    ) -> Snapshot:
        path = schema and os.path.abspath(schema)
        taken = self._on_target("snapshot", addr=_text(place), size=size, label=label, schema=path)
        return Snapshot(*(taken[name] for name in ("session", "label", "address", "size", "values")))

    def diff(self, old: Snapshot, new: Snapshot) -> list[Change]:
        """The two may be of different targets."""
        sessions = {"session_a": old.session, "session_b": new.session}
        return [
            Change(**it) for it in self.tool("snapshot_diff", a=old.label, b=new.label, **sessions)["changes"]
        ]

    def restart(self) -> None:
        """A clean start of the simulator or the program, with the same hooks."""
        self._on_target("restart_target")

    def note(self, text: str) -> None:
        self.tool("note", text=text)


def connect() -> Target:
    """The target that `backtrail run` was given."""
    path = os.environ.get("BACKTRAIL_SOCKET")
    if not path:
        raise Error("Start this script with `backtrail run SCRIPT SUBJECT`.")
    return Target(Connection(path))
