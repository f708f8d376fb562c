"""The server is fair, stops work that nobody waits for, and refuses what it cannot hold.

No test measures time. Each starts far more work than it waits for, and checks the order of events.
"""

import json
import socket

import pytest

from harness.answers import random_questions
from harness.directories import compile_directory, save_small_model
from harness.openapi import Checked
from harness.server import receive, serving

QUESTIONS = random_questions(40, longest=10)
# Thousands of windows, each a sequence of its own.
HUGE = {"question": "Who?", "context": "a " * 1_200_000}


@pytest.fixture(scope="module")
def embedder(kiln, tmp_path_factory):
    directory = tmp_path_factory.mktemp("embedder") / "model"
    return compile_directory(kiln, save_small_model(directory, "feature-extraction"), "-O0")


def start(server, path, body):
    before = server.metrics()["kiln_batches_total"]
    connection = server.send(path, body)
    server.wait_for("kiln_batches_total", lambda count: count > before)
    return connection


def assert_drains(server):
    server.wait_for("kiln_queued_bytes", lambda size: size == 0)
    assert server.metrics()["kiln_queued_rows"] == server.metrics()["kiln_queued_tokens"] == 0


@pytest.mark.parametrize("threads", [1, 2])
def test_shorter_requests_pass_a_long_one_which_stops_when_its_client_leaves(
    kiln, tiny_artifact, threads
):
    expected = kiln.answer(tiny_artifact, QUESTIONS)
    with serving(kiln, tiny_artifact, "--threads", threads) as server:
        long = start(server, "/predict", HUGE)
        assert [server("/predict", row)[1] for row in QUESTIONS[:5]] == expected[:5]
        assert server("/predict", QUESTIONS) == (200, expected)
        assert server.metrics()["kiln_queued_rows"] == 1
        long.close()
        assert_drains(server)
        metrics = server.metrics()
    assert metrics["kiln_cancelled_requests_total"] == 1
    assert metrics["kiln_rows_total"] == 45
    assert metrics["kiln_batches_total"] < 1_200_000 / 1024 / 2


def test_a_suspended_call_gives_the_same_answer(kiln, tiny_artifact):
    row = {"question": "Who?", "context": " ".join(q["context"] for q in QUESTIONS) * 100}
    with serving(kiln, tiny_artifact) as server:
        alone = server("/predict", row)
        long = server.send("/predict", row)
        for question in QUESTIONS:
            assert server("/predict", question)[0] == 200
        assert receive(long) == alone


def test_a_query_does_not_wait_until_large_rows_fill_a_micro_batch(kiln, embedder):
    """Each of these takes long to tokenize, and gives two tokens."""
    with serving(kiln, embedder, "--max_body_size", "64MiB") as server:
        long = server.send("/embed", {"inputs": [" " * 1_000_000] * 60})
        server.wait_for("kiln_queued_rows", lambda rows: rows == 60)
        assert server("/embed", {"inputs": "who"})[0] == 200
        assert server.metrics()["kiln_queued_rows"] == 60
        long.close()


def test_routes_with_different_tasks_take_turns(kiln, embedder):
    with serving(kiln, embedder) as server:
        alone = server("/embed_all", {"inputs": "who"})
        long = start(server, "/embed", {"inputs": ["a " * 500] * 2000})
        assert server("/embed_all", {"inputs": "who"}) == alone
        assert server.metrics()["kiln_queued_rows"] == 2000
        long.close()
        assert_drains(server)


@pytest.mark.parametrize(
    "limit", [("--max_queue", 3000), ("--max_queue_tokens", 10**6), ("--max_queue_size", "8MiB")]
)
def test_a_full_queue_refuses_long_requests_and_still_takes_short_ones(kiln, embedder, limit):
    body = {"inputs": ["a " * 500] * 2000}
    with serving(kiln, embedder, "--max_queue", 10**4, *limit) as server:
        long = start(server, "/embed", body)
        response = server.send("/embed", body).getresponse()
        assert (response.status, response.headers["Retry-After"]) == (429, "1")
        error = json.load(response)
        assert error["error_type"] == "Overloaded" and f"({limit[0]})" in error["error"]
        Checked(server)("/v1/embeddings", {"input": body["inputs"]}, status=429)
        assert server("/embed", {"inputs": "who"})[0] == 200
        long.close()
        assert_drains(server)


def test_answers_count_against_the_limit_until_they_are_read(kiln, embedder):
    with serving(kiln, embedder, "--max_queue_size", "64MiB") as server:
        status, error = server("/embed_all", {"inputs": ["a " * 500] * 400})
        assert (status, "--max_queue_size" in error["error"]) == (413, True)
        unread = server.send("/embed_all", {"inputs": ["a " * 500] * 120})
        server.wait_for("kiln_rows_total", lambda rows: rows == 120)
        assert server.metrics()["kiln_queued_bytes"] > 120 * 500 * 24 * 8
        assert len(receive(unread)[1]) == 120
        assert_drains(server)


def test_an_answer_that_outgrows_its_estimate_is_bounded_too(kiln, embedder):
    """A text of punctuation has three times the tokens that its size suggests."""
    with serving(kiln, embedder, "--max_queue_size", "16MiB") as server:
        assert server("/embed_all", {"inputs": ["!" * 500] * 50})[0] == 200
        assert server("/embed_all", {"inputs": ["!" * 500] * 100})[0] == 413
        assert_drains(server)


def test_stalled_bodies_are_bounded_and_block_no_query(kiln, embedder):
    start_of_body = b"POST /embed HTTP/1.1\r\nContent-Length: 4000000\r\n\r\n" + b" " * 3_000_000
    with serving(kiln, embedder, "--max_queue_size", "8MiB") as server:
        stalled = []
        for count in (1, 2):
            stalled.append(socket.create_connection(("127.0.0.1", server.port)))
            stalled[-1].sendall(start_of_body)
            server.wait_for("kiln_queued_bytes", lambda size, n=count: size == n * 3_000_000)
        assert server("/embed", b" " * 3_000_000)[0] == 429
        assert server("/embed", {"inputs": "who"})[0] == 200
        for connection in stalled:
            connection.close()
        assert_drains(server)


def test_http_in_its_other_forms(kiln, embedder):
    body = b'{"inputs": "who"}'
    post, length = b"POST /embed HTTP/1.1\r\n", b"Content-Length: 17\r\n"
    chunked = post + b"Transfer-Encoding: chunked\r\n\r\n11\r\n" + body + b"\r\n0\r\n\r\n"
    last = post + length + b"Connection: close\r\n\r\n" + body
    with serving(kiln, embedder) as server:

        def exchange(data):
            with socket.create_connection(("127.0.0.1", server.port)) as connection:
                connection.sendall(data)
                return connection.makefile("rb").read()

        assert exchange(chunked + chunked + last).count(b"HTTP/1.1 200 OK") == 3
        assert exchange(last.replace(length, length + b"Expect: 100-continue\r\n")).startswith(
            b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK"
        )
        assert exchange(b"GET /health HTTP/1.0\r\n\r\n").endswith(b'{"status": "ok"}')
        assert exchange(b"\x00 no HTTP\r\n\r\n").startswith(b"HTTP/1.1 400")
        assert exchange(post + b"X: " + b"a" * 20_000 + b"\r\n\r\n").startswith(b"HTTP/1.1 431")
