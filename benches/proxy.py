"""A proxy that delays each direction, and counts the round trips that follow one another."""

import queue
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

ROUND_TRIP = 0.1


class FarLink:
    """Each piece of data carries the length of the longest chain of round trips that had ended when it was sent.
    So requests that are under way together count once, and the time that either side computes does not count."""

    def __init__(self, port: int) -> None:
        self.server_port = port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.at_server = 0
        self.round_trips = 0

    def accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                # TCP's own handshake.
                time.sleep(ROUND_TRIP)
                self.at_server = self.round_trips = self.round_trips + 1
                server = socket.create_connection(("127.0.0.1", self.server_port))
                for source, sink in ((client, server), (server, client)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    pieces = queue.SimpleQueue[tuple[float, int, bytes]]()
                    for job, end in ((self.take, source), (self.deliver, sink)):
                        threading.Thread(
                            target=job, args=(end, pieces, source is client), daemon=True
                        ).start()

    def take(self, source: socket.socket, pieces: "Pieces", is_request: bool) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                chain = self.round_trips + 1 if is_request else self.at_server
                pieces.put((time.monotonic() + ROUND_TRIP / 2, chain, data))
        pieces.put((0, 0, b""))

    def deliver(self, sink: socket.socket, pieces: "Pieces", is_request: bool) -> None:
        with suppress(OSError):
            while (piece := pieces.get())[2]:
                due, chain, data = piece
                time.sleep(max(due - time.monotonic(), 0))
                if is_request:
                    self.at_server = max(self.at_server, chain)
                else:
                    self.round_trips = max(self.round_trips, chain)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


Pieces = queue.SimpleQueue[tuple[float, int, bytes]]


@contextmanager
def far_link(port: int) -> Iterator[FarLink]:
    link = FarLink(port)
    with link.listener:
        threading.Thread(target=link.accept, daemon=True).start()
        yield link
