"""Sends requests to /v1/embeddings on loopback. It shares the cores with the server, so it has one
thread, encodes every request beforehand, and leaves the replies to be decoded afterwards."""

import base64
import itertools
import json
import re
import selectors
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from benchmark.bench import BenchError

PATIENCE_SECONDS = 120
CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


class Request(NamedTuple):
    texts: list[str]
    message: bytes

    @classmethod
    def of(cls, model: str, texts: list[str]) -> "Request":
        """Asks for base64, as OpenAI's client does."""
        body = json.dumps({"model": model, "input": texts, "encoding_format": "base64"}).encode()
        head = "POST /v1/embeddings HTTP/1.1\r\nHost: 127.0.0.1\r\n"
        head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        return cls(texts, head.encode() + body)


@dataclass
class Exchange:
    """One request and its reply. The times are in seconds since the traffic began."""

    request: Request
    sent: float
    answered: float = 0
    reply: bytearray = field(default_factory=bytearray)

    def is_complete(self) -> bool:
        if (end := self.reply.find(b"\r\n\r\n")) < 0:
            return False
        if not (length := CONTENT_LENGTH.search(self.reply, 0, end)):
            raise BenchError("a reply has no Content-Length")
        return len(self.reply) >= end + 4 + int(length[1])

    def embeddings(self) -> list[list[float]]:
        head, _, body = self.reply.partition(b"\r\n\r\n")
        if (status := int(head.split()[1])) != 200:
            raise BenchError(f"status {status}: {body.decode(errors='replace'):.200}")
        data = json.loads(body)["data"]
        return [np.frombuffer(base64.b64decode(item["embedding"]), "<f4").tolist() for item in data]


class Traffic(ExitStack):
    """Connections that stay open, and that take the ports in turn."""

    def __init__(self, ports: Sequence[int]) -> None:
        super().__init__()
        self.ports = itertools.cycle(ports)
        self.selector = self.enter_context(selectors.DefaultSelector())
        self.waiting: dict[socket.socket, Exchange] = {}
        self.start = time.perf_counter()

    def now(self) -> float:
        return time.perf_counter() - self.start

    def connect(self) -> socket.socket:
        address = ("127.0.0.1", next(self.ports))
        connection = self.enter_context(socket.create_connection(address, PATIENCE_SECONDS))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.selector.register(connection, selectors.EVENT_READ, connection)
        return connection

    def send(self, connection: socket.socket, request: Request) -> Exchange:
        self.waiting[connection] = Exchange(request, self.now())
        connection.sendall(request.message)
        return self.waiting[connection]

    def answered(self, timeout: float) -> Iterator[socket.socket]:
        """Waits for data, and yields each connection whose reply is then complete."""
        events = self.selector.select(timeout)
        if not events and timeout >= PATIENCE_SECONDS:
            raise BenchError(f"no reply in {PATIENCE_SECONDS} seconds")
        for key, _ in events:
            data = key.data.recv(1 << 16)
            if not (exchange := self.waiting.get(key.data)):
                # The server has closed a connection that was idle for long.
                self.selector.unregister(key.data)
                key.data.close()
                continue
            if not data:
                raise BenchError("the server closed a connection without a reply")
            exchange.reply += data
            if exchange.is_complete():
                exchange.answered = self.now()
                del self.waiting[key.data]
                yield key.data


def send_traffic(
    ports: Sequence[int],
    seconds: float,
    clients: int = 0,
    requests: Sequence[Request] = (),
    arrivals: Sequence[tuple[float, Request]] = (),
) -> tuple[list[Exchange], list[Exchange]]:
    """For `seconds`, each of the clients sends the next of `requests` as soon as it has a reply.
    Meanwhile each of `arrivals` is sent at its time, whether or not earlier ones have a reply.
    Returns the exchanges of both kinds, once all are complete."""
    turns = itertools.cycle(requests)
    schedule = [arrival for arrival in reversed(arrivals) if arrival[0] < seconds]
    scheduled: list[Exchange] = []
    idle: list[socket.socket] = []
    try:
        with Traffic(ports) as traffic:
            looping = [traffic.connect() for _ in range(clients)]
            looped = [traffic.send(connection, next(turns)) for connection in looping]
            while schedule or traffic.waiting:
                timeout = schedule[-1][0] - traffic.now() if schedule else PATIENCE_SECONDS
                for connection in traffic.answered(timeout):
                    if connection not in looping:
                        idle.append(connection)
                    elif traffic.now() < seconds:
                        looped.append(traffic.send(connection, next(turns)))
                while schedule and schedule[-1][0] <= traffic.now():
                    is_open = idle and idle[-1].fileno() >= 0
                    connection = idle.pop() if is_open else traffic.connect()
                    scheduled.append(traffic.send(connection, schedule.pop()[1]))
    except OSError as error:
        raise BenchError(f"a connection failed: {error}") from error
    return looped, scheduled
