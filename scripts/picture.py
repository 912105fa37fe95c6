#!/usr/bin/env python3
"""Draws the last frame of a recording as SVG, by replaying it in tmux.

usage: picture.py BACKTRAIL RECORDING COLSxROWS [KEY…] > picture.svg
Each KEY, in tmux's spelling, is pressed first.
"""

import html
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

CELL_WIDTH, CELL_HEIGHT, MARGIN = 8.4, 18, 12
INK, PAPER = "#d4d7de", "#16181d"


@dataclass(frozen=True)
class Pen:
    ink: str = INK
    paper: str = PAPER
    bold: bool = False
    reverse: bool = False


def capture(command: list[str], cols: str, rows: str, keys: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:

        def tmux(*args: str) -> str:
            return subprocess.check_output(["tmux", "-u", "-S", f"{folder}/socket", *args], text=True)

        tmux("-f", "/dev/null", "new", "-d", "-x", cols, "-y", rows, "env", "COLORTERM=truecolor", *command)
        try:
            time.sleep(3)
            for key in keys:
                tmux("send-keys", key)
                time.sleep(0.3)
            return tmux("capture-pane", "-p", "-e", "-N")
        finally:
            tmux("kill-server")


def restyle(pen: Pen, codes: Iterator[int]) -> Pen:
    for code in codes:
        if code in (38, 48) and next(codes) == 2:
            colour = f"#{next(codes):02x}{next(codes):02x}{next(codes):02x}"
            pen = replace(pen, ink=colour) if code == 38 else replace(pen, paper=colour)
        else:
            pen = {
                0: Pen(),
                1: replace(pen, bold=True),
                7: replace(pen, reverse=True),
                39: replace(pen, ink=INK),
                49: replace(pen, paper=PAPER),
            }.get(code, pen)
    return pen


def draw(text: str, pen: Pen, column: int, row: int) -> Iterator[str]:
    ink, paper = (pen.paper, pen.ink) if pen.reverse else (pen.ink, pen.paper)
    left, top = MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT
    if paper != PAPER:
        size = f'width="{len(text) * CELL_WIDTH:.1f}" height="{CELL_HEIGHT}"'
        yield f'<rect x="{left:.1f}" y="{top}" {size} fill="{paper}"/>'
    # Each word is pinned to its cells, so that the picture holds in any monospace font.
    for word in re.finditer(r"\S+( \S+)*", text):
        place = f'x="{left + word.start() * CELL_WIDTH:.1f}" y="{top + 13}"'
        style = f'fill="{ink}"' + (' font-weight="bold"' if pen.bold else "")
        yield f'<text {place} textLength="{len(word[0]) * CELL_WIDTH:.1f}" {style}>{html.escape(word[0])}</text>'


def main(backtrail: str, recording: str, size: str, *keys: str) -> None:
    cols, rows = size.split("x")
    screen = capture([backtrail, "replay", recording, "--at", "end"], cols, rows, list(keys))
    width, height = round(int(cols) * CELL_WIDTH) + 2 * MARGIN, int(rows) * CELL_HEIGHT + 2 * MARGIN
    font = "font-family=\"'DejaVu Sans Mono',Menlo,Consolas,monospace\" font-size=\"14\""
    print(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" {font}>')
    print(f'<rect width="{width}" height="{height}" rx="8" fill="{PAPER}"/>')
    pen = Pen()
    for row, line in enumerate(screen.splitlines()):
        column = 0
        for codes, text in re.findall(r"\x1b\[([\d;]*)m|([^\x1b]+)", line):
            if text:
                print(*draw(text, pen, column, row), sep="", end="")
                column += len(text)
            else:
                pen = restyle(pen, (int(code or 0) for code in codes.split(";")))
        print()
    print("</svg>")


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
