"""Every command treats the hub and its cache as `huggingface_hub` does."""

import json
import shutil

import pytest

from harness.answers import random_questions
from harness.checkpoints import random_model, save_checkpoint
from harness.server import serving

ROWS = random_questions(2)
LINE = '{"text": "Ada wrote it"}\n'
SECRET = "hf_secret"
OFFLINE = {"HF_HUB_OFFLINE": 1}


@pytest.fixture
def tokenize(kiln, hub):
    return lambda *flags, **options: kiln(
        "tokenize", "--tokenizer_name", hub.name, "--input", "-", *flags, input=LINE, **options
    )


def test_an_uncached_file_is_not_absent(kiln, hub, tmp_path):
    """Without its `modules.json` this model would pool by the mean."""
    directory = save_checkpoint(
        random_model(task="feature-extraction", layers=1), tmp_path / "model"
    )
    modules = [("", "Transformer"), ("1_Pooling", "Pooling")]
    modules = [{"path": p, "type": f"sentence_transformers.models.{t}"} for p, t in modules]
    (directory / "modules.json").write_text(json.dumps(modules))
    (directory / "1_Pooling").mkdir()
    pooling = {"embedding_dimension": 72, "pooling_mode": "cls"}
    (directory / "1_Pooling/config.json").write_text(json.dumps(pooling))
    hub.publish(directory)
    hub.lists = False
    command = "compile", "--inference", "--model_name_or_path", hub.name, "-o", tmp_path / "a.pef"
    kiln(*command)
    kiln(*command, env=OFFLINE)

    snapshot = hub.home / "hub/models--ada--model/snapshots" / hub.head
    (snapshot / "modules.json").unlink()
    kiln.fails(*command, env=OFFLINE, saying=["modules.json", "HF_HUB_OFFLINE", snapshot])
    hub.intercept = lambda _: (429, {"Retry-After": 3600})
    kiln.fails(*command, status=1, saying=["modules.json", "429"])


def test_listings_are_shared_with_snapshot_download(kiln, hub, tokenize, tiny_artifact, tmp_path):
    import huggingface_hub

    cache = tmp_path / "theirs"
    huggingface_hub.snapshot_download(hub.name, cache_dir=cache, endpoint=hub.url, token=False)
    hub.requests.clear()
    artifact = kiln.compile(
        hub.name, tmp_path / "a.pef", "--cache_dir", cache, "--local_files_only"
    )
    assert not hub.requests
    assert kiln.answer(artifact, ROWS) == kiln.answer(tiny_artifact, ROWS)

    tokenize()
    listed = huggingface_hub.get_cached_repo_tree(hub.name, cache_dir=hub.home / "hub")
    assert {file.path for file in listed} == hub.commits[hub.head].keys()
    asked = [request.path.rpartition("/")[2] for request in hub.requests[1:]]
    assert set(asked) - hub.commits[hub.head].keys() == {f"{hub.head}?recursive=true"}


@pytest.mark.parametrize("name", ["model.safetensors", "vocab.txt"])
def test_a_damaged_download_is_not_cached(kiln, hub, name, tmp_path):
    hub.damaged = {name}
    command = "compile", "--inference", "--model_name_or_path", hub.name, "-o", tmp_path / "a.pef"
    kiln.fails(*command, status=1, saying=[name, "hash"])
    assert not list(hub.home.rglob(name))


def test_which_token_is_sent(hub, tokenize):
    stored = {"HF_TOKEN": "stored"}
    hidden = stored | {"HF_HUB_DISABLE_IMPLICIT_TOKEN": 1}
    for flags, env, sent in [
        ([], stored, "Bearer stored"),
        ([], hidden, None),
        (["--token", "True"], hidden, "Bearer stored"),
        (["--token", "False"], stored, None),
        (["--token", SECRET], hidden, f"Bearer {SECRET}"),
    ]:
        tokenize(*flags, env=env)
        assert hub.tokens() == {sent}


def test_every_command_takes_a_token_and_none_shows_it(package, kiln, hub, tmp_path):
    hub.intercept = lambda request: request.authorization != f"Bearer {SECRET}" and (401, {})
    model, token = ("--model_name_or_path", hub.name), ("--token", SECRET)
    artifact = tmp_path / "a.pef"
    processes = [
        kiln("compile", "--inference", *model, *token, "--no_weights", "-o", artifact),
        kiln("run", "-p", artifact, *model, *token, "--input", "-", input=json.dumps(ROWS[0])),
        kiln("verify", "-p", artifact, *token),
        kiln.fails(
            "run", "-p", artifact, "--model_name_or_path", "ada/other", *token, "--input", "-"
        ),
    ]
    with serving(kiln, artifact, *model, *token):
        pass
    package.load(artifact, model_name_or_path=hub.name, token=SECRET)
    assert hub.tokens() == {f"Bearer {SECRET}"}
    assert not any(SECRET in process.stdout + process.stderr for process in processes)
    assert SECRET.encode() not in artifact.read_bytes()


def test_python_s_tokens(package, hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "stored")
    package.pipeline("question-answering", hub.name, token=False)
    assert hub.tokens() == {None}
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    package.pipeline("question-answering", hub.name, token=SECRET)
    assert hub.tokens() == {f"Bearer {SECRET}"}


def test_variables_in_paths(tokenize, tmp_path):
    tokenize(env={"HOME": tmp_path, "DISK": "big", "HF_HOME": "~/$DISK/${DISK}ger"}, cwd=tmp_path)
    assert (tmp_path / "big/bigger/hub/models--ada--model").is_dir()


def test_subfolder(package, kiln, hub, tiny_bert, tiny_artifact, tmp_path):
    directory = save_checkpoint(random_model(seed=1), tmp_path / "model")
    shutil.copytree(tiny_bert, directory / "inner/best")
    hub.publish(directory)
    expected, inner = kiln.answer(tiny_artifact, ROWS), ("--subfolder", "inner/best")
    artifact = kiln.compile(hub.name, tmp_path / "a.pef", *inner)
    assert kiln.answer(artifact, ROWS) == expected
    kiln("verify", "-p", artifact)
    bound = package.load(artifact, model_name_or_path=directory, subfolder="inner/best")
    assert bound.answer(ROWS) == expected
    assert (
        kiln.answer(artifact, ROWS, "--model_name_or_path", hub.name, "--subfolder", ".")
        != expected
    )
    kiln.fails("run", "-p", tiny_artifact, *inner, "--input", "-", saying="--model_name_or_path")


@pytest.mark.parametrize(
    ("method", "headers"), [("HEAD", {"Retry-After": 1}), ("GET", {"RateLimit": '"api";r=0;t=1'})]
)
def test_a_rate_limit_is_waited_out(hub, tokenize, method, headers):
    """The hub refuses for 1.5 s, which outlasts the first pause that Kiln would choose itself."""
    attempts = []

    def limit(request):
        if request.method == method and "/resolve/" in request.path:
            attempts.append(request.time)
            return request.time < attempts[0] + 1.5 and (429, headers)
        return None

    hub.intercept = limit
    assert "input_ids" in tokenize().stdout
    assert sum(time < attempts[0] + 1.5 for time in attempts) == 1
