#!/usr/bin/env python3
"""Measures the knowledge store on LVGL, with a real embedding server.

usage: knowledge.py BINARY WORK_FOLDER EMBED_URL [build] [names] [questions] [speed]

`build` comes first, and the others use its store. `names` needs universal-ctags, and `speed` needs
`pip install sqlite-vec==0.1.9`. What the server embeds is kept in the work folder, so that the store of ten
times the size costs no further embedding.
"""

import json
import os
import random
import sqlite3
import statistics
import struct
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from collections import defaultdict
from fnmatch import fnmatch
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

QUESTIONS = Path(__file__).with_name("knowledge-questions.tsv")


class Proxy(ThreadingHTTPServer):
    """Stands before the embedding server, times it and remembers its vectors."""

    def __init__(self, upstream: str, memory: Path) -> None:
        super().__init__(("127.0.0.1", 0), Relay)
        self.upstream = upstream.removesuffix("/v1")
        self.lock = threading.Lock()
        self.memory = sqlite3.connect(memory, check_same_thread=False)
        self.memory.executescript(
            "PRAGMA synchronous = OFF; CREATE TABLE IF NOT EXISTS seen (text PRIMARY KEY, vector)"
        )
        self.recalls = False
        self.spans: list[tuple[float, float]] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def forward(self, path: str, body: bytes | None) -> tuple[int, bytes]:
        request = urllib.request.Request(self.upstream + path, body, {"Content-Type": "application/json"})
        started = time.monotonic()
        try:
            with urllib.request.urlopen(request) as response:
                return 200, response.read()
        except urllib.error.HTTPError as error:
            return error.code, error.read()
        finally:
            self.spans.append((started, time.monotonic()))

    def recall(self, text: str) -> str | None:
        with self.lock:
            row = self.memory.execute("SELECT vector FROM seen WHERE text = ?", [text]).fetchone()
        return str(row[0]) if row else None

    def embed(self, body: bytes) -> tuple[int, bytes]:
        texts = json.loads(body)["input"]
        known = [self.recall(text) for text in texts]
        if self.recalls and all(known):
            items = ",".join(f'{{"index":{at},"embedding":{it}}}' for at, it in enumerate(known))
            return 200, f'{{"data":[{items}]}}'.encode()
        status, reply = self.forward("/v1/embeddings", body)
        if status == 200:
            rows = [(texts[it["index"]], json.dumps(it["embedding"])) for it in json.loads(reply)["data"]]
            with self.lock, self.memory:
                self.memory.executemany("INSERT OR REPLACE INTO seen VALUES (?, ?)", rows)
        return status, reply

    def busy_seconds(self) -> float:
        """The time during which the server had at least one request."""
        total = reached = 0.0
        for start, end in sorted(self.spans):
            total += max(0.0, end - max(start, reached))
            reached = max(reached, end)
        return total


class Relay(BaseHTTPRequestHandler):
    server: Proxy

    def do_GET(self) -> None:
        self.answer(*self.server.forward(self.path, None))

    def do_POST(self) -> None:
        self.answer(*self.server.embed(self.rfile.read(int(self.headers["Content-Length"]))))

    def answer(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Bench:
    def __init__(self, binary: str, work: Path, upstream: str) -> None:
        work.mkdir(parents=True, exist_ok=True)
        self.binary, self.work, self.db = binary, work, work / "lvgl.db"
        self.proxy = Proxy(upstream, work / "vectors.db")

    def rag(self, db: Path, *args: str) -> Any:
        url = f"http://127.0.0.1:{self.proxy.server_port}/v1"
        command = [self.binary, "rag", "--json", "--db", str(db), "--embed-url", url, *args]
        environment = {**os.environ, "XDG_CACHE_HOME": str(self.work)}
        return json.loads(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout)

    def clone(self) -> Path:
        return next((self.work / "backtrail/sources").iterdir())

    def build(self) -> None:
        self.db.unlink(missing_ok=True)
        started = time.monotonic()
        info = self.rag(self.db, "build", "--source", "lvgl")
        first, busy = time.monotonic() - started, self.proxy.busy_seconds()
        self.rag(self.db, "build", "--source", "lvgl")
        again = time.monotonic() - started - first
        print({fact: info[fact] for fact in ("chunks", "vectors", "model", "bytes")})
        print(f"build {first:.0f} s, server busy {busy / first:.1%}")
        print(f"again {again:.2f} s, {again / first:.2%} of that")

    def names(self) -> None:
        """ctags says where each function is defined. Lambdas and operators have no name to ask for."""
        ctags = ["ctags", "-R", "-x", "--languages=C,C++", "--kinds-C=f", "--kinds-C++=f", "--if0=yes"]
        ctags += ["--extras=-{anonymous}", "--_xformat=%N\t%F\t%n", "src", "include", "examples"]
        places = defaultdict(list)
        for tag in subprocess.check_output(ctags, cwd=self.clone(), text=True).splitlines():
            name, path, line = tag.split("\t")
            if name.isidentifier():
                places[name].append((path, int(line)))
        misses = []
        for name in random.Random(1).sample(sorted(places), 200):
            hit = self.rag(self.db, "query", name, "--k", "1")["hits"][0]
            lines = range(hit["line"], hit["end_line"] + 1)
            if not any(path == hit["path"] and line in lines for path, line in places[name]):
                misses.append(name)
        print(f"definition first: {200 - len(misses)} of 200, from {len(places)} names; missed {misses}")

    def questions(self) -> None:
        for part in ("tuning", "test"):
            rows = [row for row in read_questions() if row[0] == part]
            for mode in ("hybrid", "vectors", "keywords"):
                misses = []
                for _, question, right in rows:
                    hits = self.rag(self.db, "query", question, "--mode", mode)["hits"]
                    if not any(fnmatch(hit["path"], glob) for hit in hits for glob in right.split()):
                        misses.append(question)
                print(f"{part}, {mode}: in the top 5 for {len(rows) - len(misses)} of {len(rows)}")
                if mode == "hybrid":
                    print("".join(f"  missed: {question}\n" for question in misses), end="")

    def speed(self) -> None:
        self.compare(self.db)
        large, self.proxy.recalls = self.work / "ten-times.db", True
        for copy in range(10):
            folder = self.work / f"copy{copy}"
            if not folder.exists():
                subprocess.run(["cp", "-al", self.clone(), folder], check=True)
            self.rag(large, "build", "--source", str(folder))
        self.compare(large)

    def compare(self, db: Path) -> None:
        """Ours is a hybrid search in a new process. The peer scans the table on a warm connection."""
        import sqlite_vec

        peer = sqlite3.connect(db)
        peer.enable_load_extension(True)
        sqlite_vec.load(peer)
        peer.execute("PRAGMA mmap_size = 2147418112")
        scan = "SELECT rowid, distance FROM vectors_1 WHERE embedding MATCH ? AND k = 5"
        ours, theirs = [], []
        for _, question, _ in read_questions():
            ours.append(self.rag(db, "query", question)["micros"] / 1000)
            vector = json.loads(self.proxy.recall(question) or "")
            started = time.perf_counter()
            peer.execute(scan, [struct.pack(f"{len(vector)}f", *vector)]).fetchall()
            theirs.append((time.perf_counter() - started) * 1000)
        hybrid, bare = statistics.median(ours), statistics.median(theirs)
        chunks = self.rag(db, "info")["chunks"]
        print(f"{chunks} chunks: query {hybrid:.1f} ms, bare scan {bare:.1f} ms, ratio {hybrid / bare:.2f}")


def read_questions() -> list[list[str]]:
    return [line.split("\t") for line in QUESTIONS.read_text().splitlines() if not line.startswith("#")]


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    bench = Bench(sys.argv[1], Path(sys.argv[2]).resolve(), sys.argv[3])
    parts = {"build": bench.build, "names": bench.names, "questions": bench.questions, "speed": bench.speed}
    for wanted in sys.argv[4:] or parts:
        parts[wanted]()
