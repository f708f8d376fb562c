"""The load generator of `tools/bench serve` pairs each request with its reply. Nothing is timed."""

import numpy as np
import pytest

from benchmark.bench import BenchError
from benchmark.serving.deployment import Deployment
from benchmark.serving.traffic import Request, send_traffic
from harness.directories import TEXT_ROWS, TEXTS, compile_directory, field, save_small_model


def test_looping_clients_and_arrivals_get_their_own_answers(kiln, tmp_path):
    model = save_small_model(tmp_path / "model", "feature-extraction")
    artifact = compile_directory(kiln, model, "-O1")
    vectors = field(kiln, artifact, "embedding", TEXT_ROWS)
    expected = dict(zip(TEXTS, vectors / np.linalg.norm(vectors, axis=1)[:, None], strict=True))
    # The reply to the first takes several reads.
    requests = [Request.of("any", TEXTS * 100), Request.of("any", TEXTS[:1])]
    arrivals = [(index / 100, Request.of("any", [text])) for index, text in enumerate(TEXTS)]

    with Deployment([[kiln.path, "serve", "-p", artifact]] * 2) as deployment:
        deployment.wait_until_healthy()
        with deployment.running():
            looped, scheduled = send_traffic(deployment.ports, 0.055, 3, requests, arrivals)
            (refused,), _ = send_traffic(deployment.ports, 0, 1, [Request.of("any", [])])

    assert len(looped) >= 3
    assert [exchange.request for exchange in scheduled] == [r for _, r in arrivals[:6]]
    for exchange in looped + scheduled:
        wanted = [expected[text] for text in exchange.request.texts]
        np.testing.assert_allclose(exchange.embeddings(), wanted, atol=1e-6)
    with pytest.raises(BenchError, match="status 400"):
        refused.embeddings()


def test_a_server_that_cannot_start_gives_its_reason(kiln, tmp_path):
    command = [kiln.path, "serve", "-p", tmp_path / "absent.pef"]
    with Deployment([command]) as deployment, pytest.raises(BenchError, match="absent"):
        deployment.wait_until_healthy()
