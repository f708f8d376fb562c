"""`kiln serve` answers as `kiln run` does, and keeps to its limits."""

import base64
import fcntl
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness.answers import random_questions
from harness.checkpoints import random_model, save_checkpoint
from harness.server import receive, serving
from harness.signals import random_image, save_vit

ROWS = random_questions(64, longest=10)
# Many windows, so that the model is busy for far longer than a request takes to arrive.
SLOW = {"question": "Who?", "context": "a " * 125_000}


@pytest.fixture(scope="module")
def server(kiln, tiny_artifact):
    limits = ("--max_body_size", "256KiB", "--max_queue", 70)
    with serving(kiln, tiny_artifact, "--top_k", 2, *limits) as started:
        yield started


@pytest.fixture(scope="module")
def expected(kiln, tiny_artifact):
    return kiln.answer(tiny_artifact, ROWS, "--top_k", 2)


def start_slow_request(server):
    connection = server.send("/predict", SLOW)
    assert any(server.metrics()["kiln_queued_rows"] for _ in range(10_000))
    return connection


def test_each_of_many_clients_gets_its_own_answer(server, expected):
    with ThreadPoolExecutor(32) as pool:
        assert list(pool.map(lambda row: server("/predict", row), ROWS)) == [
            (200, answer) for answer in expected
        ]
    status, answers = server("/predict", [ROWS[0], 5, ROWS[2]])
    assert (status, answers[::2]) == (200, expected[:3:2])
    assert answers[1] == {"line": 2, "error": "expected a JSON object, found number"}
    assert server("/predict", []) == (200, [])


def test_waiting_requests_share_batches_and_a_full_queue_gets_429(server, expected):
    before = server.metrics()["kiln_batches_total"]
    slow = start_slow_request(server)
    # Stopped, the server finds them all at once when it goes on.
    server.process.send_signal(signal.SIGSTOP)
    waiting = [server.send("/predict", row) for row in ROWS * 3]
    server.process.send_signal(signal.SIGCONT)
    replies = [receive(connection) for connection in waiting]
    assert receive(slow)[0] == 200
    served = [reply for reply in replies if reply[0] != 429]
    assert 69 <= len(served) < len(replies)
    assert all(r in ((200, a), (429, r[1])) for r, a in zip(replies, expected * 3, strict=True))

    metrics = server.metrics()
    assert metrics['kiln_responses_total{route="/predict",status="429"}'] == 192 - len(served)
    assert metrics["kiln_queued_rows"] == 0
    assert server("/predict", SLOW)[0] == 200
    of_slow = server.metrics()["kiln_batches_total"] - metrics["kiln_batches_total"]
    assert metrics["kiln_batches_total"] - before - of_slow < len(served) / 2


@pytest.mark.parametrize(
    ("path", "body", "status", "saying"),
    [
        ("/predict", b"{", 400, "not valid JSON"),
        ("/predict", b"\xff\xfe", 400, "not valid JSON"),
        ("/predict", b"[" * 100, 400, "nested deeper"),
        ("/predict", {"text": "<b>"}, 400, "'question' is missing"),
        ("/predict", [{}] * 71, 413, "--max_queue"),
        ("/predict", b" " * (8 << 20), 413, "--max_body_size"),
        ("/predict", None, 405, "takes POST"),
        ("/v1/embeddings", {"input": "a"}, 424, "embedding model"),
        ("/other", None, 404, "/predict"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_harms_nothing(server, path, body, status, saying):
    found, message = server(path, body)
    assert found == status
    assert saying in str(message)
    assert server("/health") == (200, {"status": "ok"})


def test_a_client_may_leave_at_any_time(server, expected):
    start_slow_request(server).close()
    for half in [b"POST /predict HTTP/1.1\r\nContent-Length: 99\r\n\r\n{", b"\x00 no HTTP\r\n\r\n"]:
        with socket.create_connection(("127.0.0.1", server.port)) as connection:
            connection.sendall(half)
    assert server("/predict", ROWS[0]) == (200, expected[0])
    assert server("/health", method="HEAD") == (200, "")


def test_sigterm_drains(kiln, tiny_artifact):
    with serving(kiln, tiny_artifact) as server:
        idle = server.send("/health")
        idle.getresponse().read()
        slow = start_slow_request(server)
        server.process.terminate()
        assert "stopping after" in server.process.stderr.readline()
        with pytest.raises(ConnectionRefusedError):
            server("/health")
        assert receive(slow)[0] == 200
        assert server.process.wait(60) == 0
        idle.close()


def test_what_cannot_be_served_is_refused_at_the_start(kiln, server, tiny_artifact):
    command = ("serve", "-p", tiny_artifact, "--port")
    kiln.fails(*command, server.port, saying="another --port", status=1)
    kiln.fails(*command, 0, "--top_k", 99, saying="--n_best_size")
    kiln.fails(*command, 0, env={"KILN_API_KEY": ""}, saying="KILN_API_KEY is empty")


def test_the_openai_client_gets_embeddings_with_its_key(kiln, tmp_path):
    import openai

    checkpoint = save_checkpoint(random_model(task="feature-extraction", layers=1), tmp_path)
    artifact, texts = kiln.compile(checkpoint, tmp_path / "embed.pef"), ["ada wrote it", "who"]
    vectors = [a["embedding"] for a in kiln.answer(artifact, [{"text": text} for text in texts])]
    with serving(kiln, artifact, env={"KILN_API_KEY": "sesame"}) as server:

        def embed(key="sesame", **request):
            with openai.OpenAI(base_url=f"{server.url}/v1", api_key=key, max_retries=0) as client:
                return client.embeddings.create(model="any", **request)

        for form in [{}, {"encoding_format": "float", "dimensions": 72}]:
            response = embed(input=texts, **form)
            assert [item.index for item in response.data] == [0, 1]
            found = [item.embedding for item in response.data]
            np.testing.assert_allclose(
                found, vectors / np.linalg.norm(vectors, axis=1)[:, None], 1e-6
            )
            assert response.usage.prompt_tokens == 8
        assert len(embed(input="who").data) == 1
        for request in [{"input": [[1, 999]]}, {"input": []}, {"input": "a", "dimensions": 73}]:
            with pytest.raises(openai.BadRequestError):
                embed(**request)
        for key in ["sesam", "sesamesesame"]:
            with pytest.raises(openai.AuthenticationError):
                embed(key, input="who")
        assert [server(path)[0] for path in ["/health", "/metrics", "/other"]] == [200, 401, 401]


def test_images_come_inline_or_from_the_media_directory(kiln, tmp_path):
    save_vit(tmp_path, num_hidden_layers=1)
    artifact, directory = kiln.compile(tmp_path, tmp_path / "vit.pef"), tmp_path / "media"
    directory.mkdir()
    for path in [directory / "a.png", tmp_path / "private.png"]:
        random_image(30, 30).save(path)
    (directory / "link.png").symlink_to(tmp_path / "private.png")
    (answer,) = kiln.answer(artifact, [{"image": str(directory / "a.png")}])
    inline = (
        "data:image/png;base64," + base64.b64encode((directory / "a.png").read_bytes()).decode()
    )
    with serving(kiln, artifact, cwd=directory) as server:
        assert server("/predict", {"image": inline}) == (200, answer)
        for row in [{"image": "a.png"}, {"image": str(directory / "a.png")}, {"Path": "a.png"}]:
            status, message = server("/predict", row)
            assert (status, "--media_dir" in message["error"]) == (400, True)
    for flags, cwd in [(("--media_dir", directory), None), (("--media_dir", "."), directory)]:
        with serving(kiln, artifact, *flags, cwd=cwd) as server:
            status, (missing, found) = server("/predict", [{"image": "no.png"}, {"image": "a.png"}])
            assert (status, missing["line"], found) == (200, 1, answer)
            for image in ["a.png", str(directory / "a.png"), inline]:
                assert server("/predict", {"image": image}) == (200, answer)
            for image in ["../private.png", str(tmp_path / "private.png"), "link.png", "none.png"]:
                status, message = server("/predict", {"image": image})
                assert (status, "--media_dir" in message["error"]) == (400, True)
            assert "Base64" in server("/predict", {"image": "data:,?"})[1]["error"]
            assert (
                "'data:...' is neither"
                in server("/predict", {"image": "data:;base64,QQ"})[1]["error"]
            )


def test_writing_over_the_artifact_changes_no_answer(kiln, tiny_artifact, tmp_path):
    artifact = shutil.copy(tiny_artifact, tmp_path / "a.pef")
    other = kiln.compile(save_checkpoint(random_model(seed=1), tmp_path / "m"), tmp_path / "b.pef")
    with serving(kiln, artifact) as server:
        before = server("/predict", ROWS)
        shutil.copyfile(other, artifact)
        assert server("/predict", ROWS) == before
        artifact.write_bytes(b"")
        assert server("/predict", ROWS) == before


def test_it_goes_on_when_nobody_reads_its_messages(kiln, classifier_artifact):
    with serving(kiln, classifier_artifact, "--max_seq_length", 4) as server:
        fcntl.fcntl(server.process.stderr, fcntl.F_SETPIPE_SZ, 4096)
        # Each gets a warning that its text was cut.
        for _ in range(200):
            connection = server.send("/predict", {"text": "a b c d e"})
            connection.sock.settimeout(10)
            assert receive(connection)[0] == 200


def test_a_bad_value_or_a_setting_fails_its_row_alone(kiln, classifier_artifact):
    bad = [{"text": float("nan")}, {"text": "\ud800"}, {"text": "a", "normalize": False}]
    bad += [{"text": "a", "query": "b"}]
    with serving(kiln, classifier_artifact) as server:
        status, (*errors, pair) = server("/predict", [*bad, {"Sentence1": "a", "sentence2": "it"}])
    assert (status, [error["line"] for error in errors]) == (200, [1, 2, 3, 4])
    assert [pair["logits"]] == kiln.logits_of(classifier_artifact, [("a", "it")])
