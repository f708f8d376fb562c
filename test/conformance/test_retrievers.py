"""SPLADE's pooling and ColBERT's masked keys give the reference's vectors on a GPU."""

import checks
from oracle import FP32_TOLERANCE

from harness.directories import compile_directory
from harness.retrievers import multi_vector_error, save_splade, save_stanford, sparse_error


@checks.usually_on_cuda
def test_sparse_embeddings(backend, tmp_path):
    directory = save_splade(tmp_path)
    artifact = compile_directory(backend, directory, "--max_seq_length", 160)
    texts = ["who wrote it " * 40, "ada", "the first engine " * 9]
    assert sparse_error(backend, artifact, directory, texts=texts) <= FP32_TOLERANCE


@checks.usually_on_cuda
def test_multi_vector(backend, tmp_path):
    directory = save_stanford(tmp_path, query_maxlen=12, doc_maxlen=30)
    artifact = compile_directory(backend, directory)
    texts = ["who, ada?", "the first engine " * 9]
    assert multi_vector_error(backend, artifact, directory, texts=texts) <= FP32_TOLERANCE
