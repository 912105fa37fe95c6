"""Runs a full-screen program on a pseudo-terminal, and times keys up to what they paint."""

import codecs
import fcntl
import os
import pty
import re
import select
import struct
import termios
import time
from collections.abc import Callable

TOKEN = re.compile(
    r"\x1b\[([?>]?)([\d;:]*) ?([@-~])|\x1b\].*?(?:\x07|\x1b\\)|\x1b[()].|\x1b[^\[\]()]|[^\x1b]", re.DOTALL
)
# gdb itself takes many seconds to start or resume thousands of threads.
PATIENCE = 180.0


class Screen:
    """As much of a terminal as ratatui and ncurses use."""

    def __init__(self, cols: int, rows: int) -> None:
        self.cols, self.rows = cols, rows
        self.cells = [[" "] * cols for _ in range(rows)]
        self.x = self.y = self.top = 0
        self.bottom = rows - 1
        self.rest = ""
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def text(self) -> str:
        return "\n".join(map("".join, self.cells))

    def feed(self, data: bytes) -> None:
        text, at = self.rest + self.decoder.decode(data), 0
        while token := TOKEN.match(text, at):
            at = token.end()
            if token[3] and not token[1] and token[3] != "m":
                self.control(token[3], [int(number or 0) for number in token[2].split(";")] + [0])
            elif not token[3]:
                self.put(token[0])
        self.rest = text[at:]

    def scroll(self, first: int, lines: int) -> None:
        for _ in range(abs(lines)):
            gone, new = (first, self.bottom) if lines > 0 else (self.bottom, first)
            del self.cells[gone]
            self.cells.insert(new, [" "] * self.cols)

    def put(self, text: str) -> None:
        if text == "\n" and self.y == self.bottom:
            self.scroll(self.top, 1)
        elif text == "\x1bM" and self.y == self.top:
            self.scroll(self.top, -1)
        elif text in ("\n", "\x1bM"):
            self.y = min(self.y + (1 if text == "\n" else -1), self.rows - 1)
        elif text in "\r\b\t":
            self.x = {"\r": 0, "\b": max(self.x - 1, 0), "\t": self.x // 8 * 8 + 8}[text]
        elif text >= " ":
            self.cells[self.y][min(self.x, self.cols - 1)] = text
            self.x += 1

    def control(self, final: str, numbers: list[int]) -> None:
        count, row, x, y = max(numbers[0], 1), self.cells[self.y], self.x, self.y
        moves = {"A": (x, y - count), "B": (x, y + count), "C": (x + count, y), "D": (x - count, y)}
        moves |= {"G": (count - 1, y), "d": (x, count - 1), "H": (max(numbers[1], 1) - 1, count - 1)}
        if final in moves:
            self.x, self.y = (
                min(max(moves[final][0], 0), self.cols - 1),
                min(max(moves[final][1], 0), self.rows - 1),
            )
        elif final in "KJ":
            start, end = {0: (x, self.cols), 1: (0, x + 1)}.get(numbers[0], (0, self.cols))
            row[start:end] = " " * (end - start)
            for other in self.cells[0 if numbers[0] else y + 1 :] if final == "J" else []:
                other[:] = " " * self.cols
        elif final in "P@":
            row[x:] = (row[x + count :] + [" "] * count if final == "P" else [" "] * count + row[x:])[
                : self.cols - x
            ]
        elif final in "LMST":
            self.scroll(y if final in "LM" else self.top, count if final in "MS" else -count)
        elif final == "r":
            self.top, self.bottom, self.x, self.y = count - 1, (numbers[1] or self.rows) - 1, 0, 0


class Terminal:
    def __init__(self, command: list[str], home: str, cols: int = 200, rows: int = 60) -> None:
        variables = {"HOME": home, "PATH": os.environ["PATH"], "TERM": "screen", "LANG": "C.UTF-8"}
        variables |= {name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"}
        self.pid, self.fd = pty.fork()
        if self.pid == 0:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("HHHH", rows, cols, 0, 0))
            # As a terminal does. A pipe that the program inherits would rule out checkpoints.
            os.closerange(3, os.sysconf("SC_OPEN_MAX"))
            os.chdir(home)
            os.execvpe(command[0], command, variables | {"BACKTRAIL_DISCOVER": ""})
        self.screen = Screen(cols, rows)

    def listen(self, seconds: float) -> list[tuple[float, bytes]]:
        """Only notes when each piece came. Making sense of it would delay the next."""
        pieces, end = [], time.perf_counter() + seconds
        while select.select([self.fd], [], [], max(end - time.perf_counter(), 0))[0]:
            pieces.append((time.perf_counter(), os.read(self.fd, 1 << 16)))
            if time.perf_counter() > end:
                break
        return pieces

    def settle(self, seconds: float) -> int:
        """Gives how many bytes were written meanwhile."""
        data = b"".join(piece for _, piece in self.listen(seconds))
        self.screen.feed(data)
        return len(data)

    def press(self, keys: str, shown: str | Callable[[str], object]) -> float:
        """Milliseconds from the keys to the first screen that matches the pattern, or passes the test."""
        passes = re.compile(shown).search if isinstance(shown, str) else shown
        began, painted = time.perf_counter(), None
        os.write(self.fd, keys.encode())
        while painted is None:
            for when, piece in self.listen(0.04):
                self.screen.feed(piece)
                if painted is None and passes(self.screen.text()):
                    painted = when
            if painted is None and not keys and passes(self.screen.text()):
                return 0
            assert time.perf_counter() < began + PATIENCE, f"never shown: {shown}\n{self.screen.text()}"
        return (painted - began) * 1000

    def close(self) -> None:
        """Hangs up."""
        os.close(self.fd)
        os.waitpid(self.pid, 0)
