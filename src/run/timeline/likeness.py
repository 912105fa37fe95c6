"""What a moment looks like, for telling whether another run has come to the same one.

It is the calls of the program's own code, and the numbers and pointers that they have names for. Memory as a whole
differs between any two runs, by the process id and by what the loader leaves on the stack.
"""

from __future__ import annotations

import gdb

import pins

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    Result = TypeVar("Result")
    Likeness = dict[str, Any]

MAX_FRAMES, MAX_UNWOUND, MAX_GLOBALS, MAX_SIGHTS = 8, 40, 100, 64
INSTALLED = ("/lib", "/usr/lib", "system-supplied")
SCALARS = (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_BOOL, gdb.TYPE_CODE_CHAR, gdb.TYPE_CODE_ENUM, gdb.TYPE_CODE_PTR)
MASK = (1 << 64) - 1

sights: list[Likeness | None] = []
sought: Likeness = {}


def own_frames() -> list[gdb.Frame]:
    found, frame = [], gdb.newest_frame()
    for _ in range(MAX_UNWOUND):
        is_own = not (gdb.solib_name(frame.pc()) or "").startswith(INSTALLED)
        if is_own and frame.type() in (gdb.NORMAL_FRAME, gdb.INLINE_FRAME):
            found.append(frame)
        if len(found) == MAX_FRAMES or frame.name() == "main":
            break
        try:
            frame = frame.older()
        except gdb.error:
            break
        if frame is None:
            break
    return found


def read(symbol: gdb.Symbol, frame: gdb.Frame) -> int | None:
    try:
        if symbol.type.strip_typedefs().code not in SCALARS:
            return None
        return int(symbol.value(frame)) & MASK
    except (gdb.error, OverflowError):
        return None


def values_of(frame: gdb.Frame, has_globals: bool) -> dict[str, int]:
    try:
        block, place = frame.block(), frame.find_sal()
    except RuntimeError:
        return {}
    symbols, outermost = [], block
    while outermost.function is None and outermost.superblock:
        symbols += list(outermost)
        outermost = outermost.superblock
    # Before its declaration a variable holds what earlier calls have left, and in the prologue so does an argument.
    has_begun = outermost.function and (place.line > outermost.function.line or place.pc > outermost.start)
    symbols = [it for it in (*symbols, *outermost) if has_begun and (it.is_argument or it.line < place.line)]
    if has_globals:
        in_file = (it for scope in (block.static_block, block.global_block) for it in scope if it.is_variable)
        symbols += sorted(in_file, key=lambda it: it.name)[:MAX_GLOBALS]
    values = {}
    for symbol in reversed(symbols):
        number = read(symbol, frame) if symbol.is_variable or symbol.is_argument else None
        if number is not None:
            values[f"`{symbol.name}` in {frame.name()}"] = number
    return values


def likeness(depth: int) -> Likeness | None:
    """With the values of the innermost `depth` calls. `None` in code that nothing is known of."""
    if gdb.newest_frame().name() is None and gdb.solib_name(gdb.newest_frame().pc()) is None:
        return None
    frames, values = own_frames(), {}
    for level, frame in reversed(list(enumerate(frames[:depth]))):
        # Of a recursion's calls, the innermost is kept.
        values.update(values_of(frame, has_globals=depth > 1 and level == 0))
    # gdb hides an inlined call at its first instruction, unless a breakpoint on that call has stopped there.
    calls = [it.pc() for it in frames if it.type() == gdb.NORMAL_FRAME]
    return {"calls": calls, "values": values, "pid": gdb.selected_inferior().pid}


def take_sights() -> list[Likeness | None]:
    """The last ones since the call before."""
    taken = sights[-MAX_SIGHTS:]
    sights.clear()
    return taken


def seek(wanted: Likeness) -> None:
    global sought
    sought = wanted


def as_at(address: int, look: Callable[[], Result]) -> Result:
    """An instruction of a milestone runs from a copy, of which gdb knows nothing."""
    pins.catch_up()
    real = gdb.newest_frame().pc()
    if address in (0, real):
        return look()
    gdb.parse_and_eval(f"$pc = {address:#x}")
    try:
        return look()
    finally:
        gdb.parse_and_eval(f"$pc = {real:#x}")


def is_true(condition: str) -> bool:
    try:
        # backtrail's own conditions have gdb read C, in which a name may mean something else.
        gdb.execute("set language auto", to_string=True)
        return bool(gdb.parse_and_eval(condition))
    except gdb.error:
        # gdb stops for a condition that it cannot test.
        return True
    finally:
        gdb.execute("set language c", to_string=True)


class Sight(gdb.Function):  # type: ignore[misc]
    """backtrail's own: it notes what this moment looks like. `address` is the instruction's, or 0."""

    def invoke(self, address: gdb.Value) -> int:
        del sights[:-MAX_SIGHTS]
        try:
            sights.append(as_at(int(address), lambda: likeness(1)))
        except (gdb.error, RuntimeError):
            sights.append(None)
        return 0


class Alike(gdb.Function):  # type: ignore[misc]
    """backtrail's own: whether this moment looks like the one that is sought."""

    def invoke(self) -> bool:
        pins.catch_up()
        for depth in (1, MAX_FRAMES):
            seen = likeness(depth) or sought
            pairs = ((sought["values"].get(name, it), it) for name, it in seen["values"].items())
            differs = any(was != it and (was, it) != (sought["pid"], seen["pid"]) for was, it in pairs)
            if differs or seen["calls"] != sought["calls"]:
                return False
        return True


class Holds(gdb.Function):  # type: ignore[misc]
    """backtrail's own: the truth of a condition of the person's, which is given in hex."""

    def invoke(self, address: gdb.Value, text: gdb.Value) -> bool:
        condition = bytes.fromhex(text.string()).decode()
        return as_at(int(address), lambda: is_true(condition))


Sight("_backtrail_sight")
Alike("_backtrail_alike")
Holds("_backtrail_holds")
