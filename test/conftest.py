"""The fixtures of the pytest suites. They are shared, so copy a file before changing it."""

import functools
import os
import sys
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness.answers import write_lines  # noqa: E402
from harness.checkpoints import random_model, save_checkpoint  # noqa: E402
from harness.command import Kiln  # noqa: E402
from harness.directories import save_small_model  # noqa: E402
from harness.training import labelled_questions  # noqa: E402

ROOT = Path(__file__).resolve().parent.parent

# The compiler exports a model that has no front end with the Python that runs the tests.
os.environ.setdefault("KILN_PYTHON", sys.executable)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests marked `full`")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.fixture(scope="session", autouse=True)
def own_artifact_cache(tmp_path_factory):
    """Keeps commands without `-p` out of the user's cache."""
    os.environ["KILN_CACHE"] = str(tmp_path_factory.mktemp("artifact_cache"))


@pytest.fixture(scope="session")
def repository():
    return ROOT


@pytest.fixture(scope="session")
def kiln():
    """The `kiln` of $KILN_BIN or build/bin; see harness/command.py."""
    path = Path(os.environ.get("KILN_BIN", ROOT / "build/bin")).absolute() / "kiln"
    assert path.is_file(), f"{path} is missing: build it, or set KILN_BIN"
    return Kiln(path)


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    """A checkpoint directory: a random BERT for question answering, with an uncased vocabulary."""
    return save_checkpoint(random_model("bert"), tmp_path_factory.mktemp("tiny_bert"))


@pytest.fixture(scope="session")
def tiny_distilbert(tmp_path_factory):
    """Like tiny_bert, a DistilBERT."""
    return save_checkpoint(random_model("distilbert"), tmp_path_factory.mktemp("tiny_distilbert"))


@pytest.fixture(scope="session")
def tiny_artifact(kiln, tiny_bert, tmp_path_factory):
    """tiny_bert compiled for inference with the default flags."""
    return kiln.compile(tiny_bert, tmp_path_factory.mktemp("tiny_artifact") / "tiny.pef")


@pytest.fixture(scope="session")
def tiny_classifier(tmp_path_factory):
    """A checkpoint directory: a small random BERT with the labels `neg` and `pos`."""
    directory = tmp_path_factory.mktemp("tiny_classifier")
    return save_small_model(directory, "text-classification", id2label={0: "neg", 1: "pos"})


@pytest.fixture(scope="session")
def classifier_artifact(kiln, tiny_classifier, tmp_path_factory):
    """tiny_classifier compiled for inference."""
    return kiln.compile(tiny_classifier, tmp_path_factory.mktemp("classifier") / "a.pef", "-O1")


@pytest.fixture(scope="session")
def kiln_data():
    """The directory of public data sets that $KILN_DATA names. Skips the test without it."""
    if not os.environ.get("KILN_DATA"):
        pytest.skip("KILN_DATA is not set")
    directory = Path(os.environ["KILN_DATA"]).absolute()
    assert directory.is_dir(), f"KILN_DATA names {directory}, which is not a directory"
    return directory


@pytest.fixture(scope="session")
def hub_model():
    """hub_model(name, weights=True): its directory in the hub cache. Skips when unreachable."""
    import httpx2
    import huggingface_hub

    @functools.cache
    def download(name, weights):
        files = ["config.json", "tokenizer*.json", "special_tokens_map.json", "vocab.txt"]
        files += ["modules.json", "sentence_bert_config.json", "1_Pooling/config.json"]
        files += ["preprocessor_config.json", "artifact.metadata"]
        files += ["model.safetensors"] if weights else []
        try:
            directory = Path(huggingface_hub.snapshot_download(name, allow_patterns=files))
        except (OSError, httpx2.TransportError) as error:
            return f"{name} is unreachable ({type(error).__name__})"
        if weights and not (directory / "model.safetensors").exists():
            return f"{name} is unreachable, and its weights are not in the cache"
        return directory

    def directory_or_skip(name, weights=True):
        found = download(name, weights)
        if isinstance(found, str):
            pytest.skip(found)
        return found

    return directory_or_skip


@pytest.fixture(scope="session")
def squad_model(hub_model):
    """The directory of the DistilBERT checkpoint that was fine-tuned on SQuAD."""
    return hub_model("distilbert/distilbert-base-cased-distilled-squad")


@pytest.fixture(scope="session")
def squad_artifact(kiln, squad_model, tmp_path_factory):
    """squad_model compiled for inference with the default flags."""
    return kiln.compile(squad_model, tmp_path_factory.mktemp("squad_artifact") / "qa.pef")


@pytest.fixture(scope="session")
def tiny_training_artifact(kiln, tiny_bert, tmp_path_factory):
    """tiny_bert compiled for training, with dropout, at a batch size of 4."""
    artifact = tmp_path_factory.mktemp("tiny_training_artifact") / "train.pef"
    kiln("compile", "--model_name_or_path", tiny_bert, "-b", 4, "-o", artifact)
    return artifact


@pytest.fixture(scope="session")
def training_command(tiny_training_artifact, tmp_path_factory):
    """The arguments that train tiny_bert on 30 questions, 8 steps to an epoch, with 12 more to
    evaluate. Later flags override these."""
    directory = tmp_path_factory.mktemp("questions")
    train = write_lines(directory / "train.jsonl", labelled_questions(30))
    validation = write_lines(directory / "dev.jsonl", labelled_questions(12, seed=1))
    data = ("--train_file", train, "--validation_file", validation)
    return ("run", "-p", tiny_training_artifact, "--do_train", *data, "--learning_rate", 1e-3)
