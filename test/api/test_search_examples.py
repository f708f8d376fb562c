"""The scripts in examples/search need no PyTorch, and print what sentence-transformers does."""

import re
import subprocess
import venv
from importlib import metadata
from pathlib import Path

import pytest

EMBEDDER, RERANKER = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
SCORE = re.compile(r" *-?\d+\.\d{6}")


@pytest.fixture(scope="module")
def bare_python(package, tmp_path_factory):
    """The interpreter of a new environment that holds only Kiln and NumPy."""
    root = tmp_path_factory.mktemp("environment")
    venv.create(root, symlinks=True)
    [site] = root.glob("lib/python*/site-packages")
    (site / "kiln").symlink_to(Path(package.__file__).parent)
    numpy = metadata.distribution("numpy")
    for name in {file.parts[0] for file in numpy.files} - {".."}:
        (site / name).symlink_to(numpy.locate_file(name))
    python = [root / "bin/python", "-I"]
    assert subprocess.run([*python, "-c", "import torch"], capture_output=True).returncode == 1
    return python


@pytest.mark.parametrize(
    ("name", "models"),
    [("semantic_search.py", [EMBEDDER]), ("retrieve_and_rerank.py", [EMBEDDER, RERANKER])],
)
def test_only_the_import_changes(repository, bare_python, hub_model, capsys, name, models):
    script = repository / "examples/search" / name
    for model in models:
        hub_model(model)
    run = subprocess.run([*bare_python, script], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr

    exec(script.read_text().replace("from kiln import", "from sentence_transformers import"), {})
    found, expected = run.stdout, capsys.readouterr().out
    assert SCORE.split(found) == SCORE.split(expected)
    scores = [list(map(float, SCORE.findall(output))) for output in (found, expected)]
    assert len(scores[0]) == 12 and scores[0] == pytest.approx(scores[1], abs=1e-4, rel=0)
