"""The server gives the sparse and multi-vector embeddings that `kiln run` gives."""

import numpy as np

from harness.directories import TEXT_ROWS, TEXTS, compile_directory
from harness.openapi import Checked
from harness.retrievers import PROJECTED, save_pylate, save_splade
from harness.server import serving


def test_embed_sparse(kiln, tmp_path):
    artifact = compile_directory(kiln, save_splade(tmp_path, max_active_dims=6))
    with serving(kiln, artifact) as server:
        call = Checked(server)
        found = call("/embed_sparse", {"inputs": TEXTS})
        assert call("/", {"inputs": TEXTS}) == found
        assert call("/info")["model_type"] == {"embedding": {"pooling": "splade"}}
    for entries, line in zip(found, kiln.answer(artifact, TEXT_ROWS), strict=True):
        assert [entry["index"] for entry in entries] == line["indices"]
        assert np.allclose([entry["value"] for entry in entries], line["values"], atol=1e-5)


def test_embed_all_gives_whole_vectors(kiln, tmp_path):
    artifact = compile_directory(kiln, save_pylate(tmp_path, truncate_dim=4))
    settings = {"prompt_name": "query", "truncate": True}
    with serving(kiln, artifact) as server:
        status, found = server("/embed_all", {"inputs": TEXTS, **settings})
    lines = kiln.answer(artifact, [row | settings for row in TEXT_ROWS], "--dimensions", PROJECTED)
    assert status == 200 and np.shape(found) == (len(TEXTS), 16, PROJECTED)
    assert np.allclose(found, [line["embedding"] for line in lines], atol=1e-5)
