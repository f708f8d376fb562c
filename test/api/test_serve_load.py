"""With 32 clients for a minute, the server keeps up with a batch run. It needs an idle machine."""

import asyncio
import csv
import itertools
import json
import time

import pytest

from harness.server import serving

CLIENTS, SECONDS = 32, 60


def questions(data):
    articles = json.loads((data / "squad/dev-v1.1.json").read_text())["data"]
    pages = [page for article in articles for page in article["paragraphs"]]
    rows = [{"question": q["question"], "context": p["context"]} for p in pages for q in p["qas"]]
    return rows[::40]


def sentences(data):
    with (data / "stsb/dev.csv").open(newline="") as file:
        return [{"text": text} for row in csv.reader(file) for text in row[:2]] * 3


async def ask_in_turns(server, bodies, expected):
    """Each client sends its next row when it has an answer. Returns the rate, and the server's
    memory at each quarter of the time."""
    turns, start, answered = itertools.cycle(range(len(bodies))), time.monotonic(), 0

    async def client():
        nonlocal answered
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
        while time.monotonic() < start + SECONDS:
            index = next(turns)
            head = b"POST /predict HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(bodies[index])
            writer.write(head + bodies[index])
            assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200")
            assert await reader.readexactly(len(expected[index])) == expected[index]
            answered += 1
        writer.close()

    async def watch():
        return [
            await asyncio.sleep(SECONDS / 4.01) or server.metrics()["process_resident_memory_bytes"]
            for _ in range(4)
        ]

    clients = asyncio.gather(watch(), *(client() for _ in range(CLIENTS)))
    memory, *_ = await asyncio.wait_for(clients, 2 * SECONDS)
    assert server.metrics()["kiln_rows_total"] == answered
    return answered / (time.monotonic() - start), memory


@pytest.mark.full
@pytest.mark.timed
@pytest.mark.parametrize(
    ("model", "rows"),
    [
        ("distilbert/distilbert-base-cased-distilled-squad", questions),
        ("sentence-transformers/all-MiniLM-L6-v2", sentences),
    ],
    ids=["squad", "embed"],
)
def test_throughput(kiln, hub_model, kiln_data, tmp_path, model, rows):
    artifact = kiln.compile(hub_model(model), tmp_path / "model.pef")
    bodies = [json.dumps(row).encode() for row in rows(kiln_data)]
    (tmp_path / "rows.jsonl").write_bytes(b"\n".join(bodies))

    def time_batch():
        start = time.monotonic()
        kiln(
            "run", "-p", artifact, "--input", tmp_path / "rows.jsonl", "--output", tmp_path / "out"
        )
        return time.monotonic() - start

    before = time_batch()
    with serving(kiln, artifact) as server:
        expected = (tmp_path / "out").read_bytes().splitlines()
        rate, memory = asyncio.run(ask_in_turns(server, bodies, expected))
        metrics = server.metrics()
    # The machine's speed may drift, so the batch runs on both sides.
    batch_rate = 2 * len(bodies) / (before + time_batch())
    print(f"\n{rate:.1f} rows/s served, {batch_rate:.1f} in a batch: {rate / batch_rate:.0%}")
    print(f"{metrics['kiln_rows_total'] / metrics['kiln_batches_total']:.1f} rows in a micro-batch")
    print("MB:", *(round(size / 1e6, 1) for size in memory))
    # The token table is paged in as its rows are read, which the first half completes.
    assert memory[-1] < 1.02 * memory[1]
    assert rate > 0.85 * batch_rate
