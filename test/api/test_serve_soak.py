"""Under mixed load, with clients that leave, stall and send the largest bodies, `kiln serve` loses
no request and its memory stays bounded."""

import asyncio
import collections
import contextlib
import json
import random
import re
import socket
import time
import zlib
from pathlib import Path
from typing import NamedTuple

import pytest

from harness.checkpoints import WORDS
from harness.directories import compile_directory, save_small_model
from harness.server import serving
from harness.texts import varied_texts

MIB, CHUNK = 1 << 20, 1 << 16
# Just under the default of --max_body_size.
LARGEST_BODY = 3_900_000
# What docs/serving.md allows requests to add to the idle server's resident memory.
MEMORY_BOUND = 1024 * MIB
# A request with no reply after this long is lost.
PATIENCE_SECONDS = 120
# A refusal may wait until the bodies before it are parsed, of which the queue holds about 70.
QUICK_SECONDS = 5


class Case(NamedTuple):
    """A request, and the status and checksum of the reply that an idle server gives it."""

    message: memoryview
    reply: tuple[int, int]


def case(server, path, body=None, status=200):
    data = b"" if body is None else json.dumps(body).encode()
    with contextlib.closing(server.send(path, data or None)) as connection:
        response = connection.getresponse()
        reply = response.read()
    assert response.status == status, reply[:200]
    head = f"{'POST' if data else 'GET'} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
    head += f"Content-Type: application/json\r\nContent-Length: {len(data)}\r\n\r\n"
    return Case(memoryview(head.encode() + data), (status, zlib.crc32(reply)))


def resident_bytes(server, name):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", status)[1])


class Connection:
    """It copies no request, and gives the other clients a turn before each chunk. Otherwise they
    would wait for each other, and that would count as the server's time."""

    def __init__(self, server):
        self.address, self.loop = ("127.0.0.1", server.port), asyncio.get_running_loop()

    async def __aenter__(self):
        self.socket = socket.socket()
        # So that the kernel cannot take a large reply off the server's hands.
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 128 << 10)
        self.socket.setblocking(False)
        await self.loop.sock_connect(self.socket, self.address)
        return self

    async def __aexit__(self, *_):
        self.socket.close()

    async def send(self, data):
        for start in range(0, len(data), CHUNK):
            await asyncio.sleep(0)
            await self.loop.sock_sendall(self.socket, data[start : start + CHUNK])

    async def read(self):
        await asyncio.sleep(0)
        data = await self.loop.sock_recv(self.socket, CHUNK)
        assert data, "the server closed the connection before the end of its reply"
        return data

    async def receive(self):
        """The status, the body's checksum, and the seconds until the reply began."""
        start, data = time.monotonic(), b""
        while b"\r\n\r\n" not in data:
            data += await self.read()
        seconds = time.monotonic() - start
        head, _, data = data.partition(b"\r\n\r\n")
        missing = int(re.search(rb"Content-Length: (\d+)", head)[1]) - len(data)
        checksum = zlib.crc32(data)
        while missing:
            data = await self.read()
            missing, checksum = missing - len(data), zlib.crc32(data, checksum)
        return int(head.split()[1]), checksum, seconds


class Soak:
    """Each coroutine without arguments is one turn of a kind of client."""

    def __init__(self, server, queries, seconds):
        self.server, self.seconds, self.draw = server, seconds, random.Random(0)
        self.counts, self.slowest = collections.Counter(), collections.defaultdict(float)
        documents = varied_texts(128, seed=1, longest=200)
        words = " ".join(WORDS) + " "
        huge = (words * (LARGEST_BODY // len(words) + 1))[:LARGEST_BODY]
        pieces = [huge[start : start + 19_000] for start in range(0, len(huge), 19_500)]
        self.health = case(server, "/health")
        self.queries = [case(server, "/embed", {"inputs": text}) for text in queries]
        self.queries += [case(server, "/v1/embeddings", {"input": text}) for text in queries]
        self.queries += [case(server, "/predict", {"text": text}) for text in queries]
        self.bulk = [case(server, "/embed", {"inputs": documents[i::4]}) for i in range(4)]
        self.huge_text = case(server, "/embed", {"inputs": huge})
        self.large_answer = case(server, "/embed_all", {"inputs": pieces[:16]})
        self.largest = [
            self.huge_text,
            self.large_answer,
            case(server, "/embed", {"inputs": pieces}),
            case(server, "/embed", {"inputs": " " * LARGEST_BODY}),
            case(server, "/embed", {"inputs": ["a"] * (LARGEST_BODY // 5)}, status=413),
        ]

    async def pause(self, share_of_run):
        wanted = self.draw.uniform(0, share_of_run * self.seconds)
        await asyncio.sleep(min(wanted, self.end - time.monotonic()))

    async def check_reply(self, kind, connection, asked):
        """The reply must be the idle server's. Only a long request may be refused instead."""
        status, checksum, seconds = await connection.receive()
        if status != 429 or kind in ("health", "query"):
            assert (status, checksum) == asked.reply, kind
        self.counts[kind, status] += 1
        self.slowest[kind, status] = max(self.slowest[kind, status], seconds)
        return status

    async def ask(self, kind, *cases):
        """Sends the requests one after another on one connection, until one is refused."""
        async with Connection(self.server) as connection:
            for asked in cases:
                await connection.send(asked.message)
                if await self.check_reply(kind, connection, asked) != 200:
                    await asyncio.sleep(0.05)
                    break

    async def probe(self):
        await self.ask("health", self.health)
        await asyncio.sleep(0.05)

    async def query(self):
        await self.ask("query", *self.draw.choices(self.queries, k=4))
        await asyncio.sleep(0.05)

    async def index(self):
        await self.ask("bulk", *self.draw.choices(self.bulk, k=2))

    async def send_largest(self):
        for asked in self.draw.sample(self.largest, len(self.largest)):
            await self.ask("largest", asked)

    async def flood(self):
        await asyncio.gather(*(self.ask("flood", self.huge_text) for _ in range(100)))
        await self.pause(0.1)

    async def leave(self):
        """Leaves at once, or when the request is queued or running."""
        async with Connection(self.server) as connection:
            await connection.send(self.draw.choice(self.bulk + self.largest).message)
            await asyncio.sleep(self.draw.choice([0, 0.01, 0.1, 0.5]))
        self.counts["left", None] += 1
        await asyncio.sleep(0.1)

    async def stall(self, kind, asked, sent):
        """Sends that many bytes and reads nothing. Then it either goes on after a short while, or
        leaves after a time that in a long run may exceed the server's patience."""
        async with Connection(self.server) as connection:
            await connection.send(asked.message[:sent])
            if self.draw.random() < 0.5:
                await self.pause(0.2)
                self.counts[kind, None] += 1
                return
            await self.pause(0.005)
            await connection.send(asked.message[sent:])
            await self.check_reply(kind, connection, asked)

    async def stall_in_header(self):
        await self.stall("stalled in the header", self.draw.choice(self.queries), 30)

    async def stall_in_body(self):
        await self.stall("stalled in the body", self.huge_text, LARGEST_BODY - 1000)

    async def stall_in_reply(self):
        await self.stall("stalled in the reply", self.large_answer, len(self.large_answer.message))

    async def run(self):
        self.end = time.monotonic() + self.seconds

        async def client(turn):
            while time.monotonic() < self.end:
                await asyncio.wait_for(turn(), PATIENCE_SECONDS + 0.2 * self.seconds)

        turns = [self.probe, self.flood, *[self.index, self.send_largest, self.leave] * 2]
        turns += [self.query, self.stall_in_header, self.stall_in_body] * 8
        turns += [self.stall_in_reply] * 4
        await asyncio.gather(*map(client, turns))


def soak(kiln, artifact, seconds):
    """Returns the longest wait for each kind of client and status."""
    queries = varied_texts(32)
    rows = [{"text": text} for text in queries]
    with serving(kiln, artifact) as server:
        expected = (200, kiln.answer(artifact, rows))
        assert server("/predict", rows) == expected
        idle = resident_bytes(server, "VmRSS")
        load = Soak(server, queries, seconds)
        asyncio.run(load.run())

        for gauge in ["kiln_queued_rows", "kiln_queued_tokens", "kiln_queued_bytes"]:
            server.wait_for(gauge, lambda value: value == 0)
        assert server.metrics()["kiln_cancelled_requests_total"] > 0
        assert server("/predict", rows) == expected
        peak = resident_bytes(server, "VmHWM")

    print(f"\nResident memory: {idle / MIB:.0f} MiB when idle, {peak / MIB:.0f} MiB at its peak")
    for (kind, status), count in sorted(load.counts.items(), key=str):
        wait = f"status {status}, at most {load.slowest[kind, status]:.2f} s" if status else "left"
        print(f"{count:7} {kind}: {wait}")
    assert all(load.counts[kind, 200] for kind in ["health", "query", "bulk", "flood"])
    assert peak - idle < MEMORY_BOUND
    return load.slowest


def test_seconds_of_mixed_load(kiln, tmp_path):
    model = save_small_model(tmp_path / "model", "feature-extraction")
    soak(kiln, compile_directory(kiln, model, "-O1"), seconds=4)


@pytest.mark.full
@pytest.mark.timed
def test_ten_minutes_of_mixed_load(kiln, hub_model, tmp_path):
    model = hub_model("sentence-transformers/all-MiniLM-L6-v2")
    slowest = soak(kiln, kiln.compile(model, tmp_path / "model.pef"), seconds=600)
    for (kind, status), seconds in slowest.items():
        if status == 429 or kind in ("health", "query"):
            assert seconds < QUICK_SECONDS, (kind, status)
    assert all((kind, 200) in slowest for kind, _ in slowest)
    assert ("flood", 429) in slowest
