#!/usr/bin/env python3
"""The managed model server beside that of an earlier backtrail, with the same model. See docs/models.md."""

import argparse
import json
import os
import socket
import subprocess
import tempfile
import time
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from common import row

DEMO = Path(__file__).parent.parent / "assets/demo/greenhouse.c"
WRITTEN_TOKENS = 64
PATIENCE_SECONDS = 900


@dataclass(frozen=True)
class Side:
    binary: Path
    cache: Path
    """It keeps the server and the weights that this binary has chosen."""
    model: str

    def start(self, home: str, *words: str) -> subprocess.Popen[bytes]:
        Path(home, "config.toml").write_text(f"[model]\nmanaged = {json.dumps(self.model)}\n")
        folders = {f"XDG_{kind}_HOME": home for kind in ("DATA", "STATE")}
        env = {**os.environ, **folders, "XDG_CACHE_HOME": str(self.cache), "BACKTRAIL_DISCOVER": ""}
        argv = [str(self.binary), "--config", f"{home}/config.toml", *words]
        return subprocess.Popen(argv, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)

    def token_times(self) -> tuple[float, float]:
        """Milliseconds to read one, and to write one. It installs what is missing."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        body = json.dumps({"prompt": DEMO.read_text(), "n_predict": WRITTEN_TOKENS, "ignore_eos": True})
        request = urllib.request.Request(f"http://127.0.0.1:{port}/completion", body.encode())
        with tempfile.TemporaryDirectory() as home, self.start(home, "model", "serve", f"--port={port}") as server:
            try:
                if not (server.stdout and server.stdout.readline().startswith(b"Serving at")):
                    raise SystemExit(f"{self.binary} cannot serve {self.model}.")
                with urllib.request.urlopen(request, timeout=PATIENCE_SECONDS) as reply:
                    timings = json.load(reply)["timings"]
            finally:
                server.terminate()
        return timings["prompt_per_token_ms"], timings["predicted_per_token_ms"]

    def first_word(self) -> float:
        """Seconds from the start of the demo to the first of the model's words that a pane shows."""
        with tempfile.TemporaryDirectory() as home, self.start(home, "demo", f"--session-dir={home}/run") as demo:
            events, deadline = Path(home, "run/events.jsonl"), time.monotonic() + PATIENCE_SECONDS
            try:
                while time.monotonic() < deadline:
                    has_ended = demo.poll() is not None
                    lines = events.read_text().split("\n")[:-1] if events.exists() else []
                    for event in map(json.loads, lines):
                        if event["type"] in ("chat.reasoning", "chat.answer"):
                            return float(event["t"]) / 1e6
                    if has_ended:
                        break
                    time.sleep(0.5)
            finally:
                demo.terminate()
        raise SystemExit(f"The model said nothing in the demo of {self.binary}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("earlier", type=Path)
    parser.add_argument("--model", default="SmolLM2-1.7B")
    parser.add_argument("--caches", type=Path, default=Path.home() / ".cache/backtrail-bench")
    args = parser.parse_args()
    ours = Side(args.binary.resolve(), args.caches.resolve() / "model", args.model)
    theirs = Side(args.earlier.resolve(), args.caches.resolve() / "earlier-model", args.model)
    (read, written), (read_before, written_before) = ours.token_times(), theirs.token_times()
    row("reading a token", read, "ms", "the earlier one", read_before, 1 / 4)
    row("writing a token", written, "ms", "the earlier one", written_before, 0.33)
    row("the demo's first word", ours.first_word(), "s", "the earlier one", theirs.first_word(), 0.33)


if __name__ == "__main__":
    main()
