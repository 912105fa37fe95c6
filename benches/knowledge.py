#!/usr/bin/env python3
"""Measures the knowledge store on LVGL, with a real embedding server.

usage: knowledge.py BINARY WORK_FOLDER [build] [names] [questions] [speed]

`build` runs anyway when the folder has no store. `names` needs universal-ctags, and `speed` needs
`pip install apsw sqlite-vec==0.1.9`. The server is BACKTRAIL_EMBED_URL, or else the managed one.
"""

import json
import os
import random
import shutil
import socket
import statistics
import struct
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from common import row

QUESTIONS = Path(__file__).with_name("knowledge-questions.tsv")
COPY_CHUNKS = """
INSERT INTO chunks SELECT id + :shift, file, kind, line, end_line, heading, text
  FROM chunks WHERE id <= :last;
INSERT INTO symbols SELECT name, standing, chunk + :shift FROM symbols WHERE chunk <= :last;
INSERT INTO words (rowid, heading, path, text) SELECT chunks.id + :shift, heading, path, text
  FROM chunks JOIN files ON files.id = file WHERE chunks.id <= :last;
INSERT INTO vectors_1 (rowid, embedding) SELECT rowid + :shift, embedding
  FROM vectors_1 WHERE +rowid <= :last;
"""


class Proxy(ThreadingHTTPServer):
    """Stands before the embedding server, and times it."""

    def __init__(self, upstream: str) -> None:
        super().__init__(("127.0.0.1", 0), Relay)
        self.upstream = upstream.removesuffix("/v1")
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
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.answer(*self.server.forward(self.path, body))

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
        self.proxy = Proxy(upstream)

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
        print({fact: info[fact] for fact in ("chunks", "vectors", "model", "bytes")}, file=sys.stderr)
        print(f"build {first:.0f} s, server busy {busy / first:.1%}", file=sys.stderr)
        print(f"again {again:.2f} s, {again / first:.2%} of that", file=sys.stderr)

    def names(self) -> None:
        """ctags says where each function is defined. Lambdas and operators have no name to ask for."""
        ctags = ["ctags", "-R", "-x", "--languages=C,C++", "--kinds-C=f", "--kinds-C++=f", "--if0=yes"]
        ctags += ["--extras=-{anonymous}", "--_xformat=%N\t%F\t%n\t%s", "src", "include", "examples"]
        places, owners = defaultdict(list), {}
        for tag in subprocess.check_output(ctags, cwd=self.clone(), text=True).splitlines():
            name, path, line, scope = tag.split("\t")
            if name.isidentifier():
                places[name].append((path, int(line)))
                owners[name] = scope.rpartition("::")[2]

        def is_first(name: str, query: str) -> bool:
            hit = self.rag(self.db, "query", query, "--k", "1")["hits"][0]
            lines = range(hit["line"], hit["end_line"] + 1)
            return any(path == hit["path"] and line in lines for path, line in places[name])

        misses = [name for name in random.Random(1).sample(sorted(places), 200) if not is_first(name, name)]
        print(f"definition first: {200 - len(misses)} of 200, from {len(places)} names; missed {misses}")
        misses = [name for name in misses if not is_first(name, f"{owners[name]}::{name}")]
        print(f"with a missed method asked for as Class::name: {200 - len(misses)}; missed {misses}")

    def questions(self) -> None:
        for part in ("tuning", "test"):
            rows = [fields for fields in read_questions() if fields[0] == part]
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
        large = self.work / "ten-times.db"
        if not large.exists():
            shutil.copy(self.db, large)
            with connect(large) as db:
                last = db.execute("SELECT max(id) FROM chunks").get
                for copy in range(1, 10):
                    db.execute(COPY_CHUNKS, {"last": last, "shift": copy * last})
        self.compare(large)

    def compare(self, db: Path) -> None:
        """Ours is a hybrid search in a new process. The peer scans the table on a warm connection."""
        peer = connect(db)
        scan = "SELECT rowid, distance FROM vectors_1 WHERE embedding MATCH ? AND k = 5"
        ours, theirs = [], []
        for _, question, _ in read_questions():
            ours.append(self.rag(db, "query", question)["micros"] / 1000)
            _, reply = self.proxy.forward("/v1/embeddings", json.dumps({"input": question}).encode())
            vector = json.loads(reply)["data"][0]["embedding"]
            started = time.perf_counter()
            peer.execute(scan, [struct.pack(f"{len(vector)}f", *vector)]).fetchall()
            theirs.append((time.perf_counter() - started) * 1000)
        hybrid, bare = statistics.median(ours), statistics.median(theirs)
        chunks = self.rag(db, "info")["chunks"]
        row(f"search in {chunks:,} chunks", hybrid, "ms", "a bare sqlite-vec scan", bare, 1.5)


def connect(path: Path) -> Any:
    import apsw
    import sqlite_vec

    db = apsw.Connection(str(path))
    db.enable_load_extension(True)
    db.load_extension(sqlite_vec.loadable_path())
    db.pragma("mmap_size", 2147418112)
    return db


def read_questions() -> list[list[str]]:
    return [line.split("\t") for line in QUESTIONS.read_text().splitlines() if not line.startswith("#")]


@contextmanager
def embedding_server(binary: str) -> Iterator[str]:
    if url := os.environ.get("BACKTRAIL_EMBED_URL"):
        yield url
        return
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [binary, "model", "serve", "--embedding", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout and server.stdout.readline(), "the embedding server did not start"
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def main(binary: str, folder: str, *wanted: str) -> None:
    with embedding_server(binary) as url:
        bench = Bench(binary, Path(folder).resolve(), url)
        parts = {"names": bench.names, "questions": bench.questions, "speed": bench.speed}
        if "build" in wanted or not bench.db.exists():
            bench.build()
        for name, part in parts.items():
            if name in wanted or not wanted:
                part()


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
