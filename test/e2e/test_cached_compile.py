"""Commands that take a model in place of an artifact, and the cache that they compile into."""

import json

import pytest

from harness.server import serving

ROW = '{"text": "ada wrote it"}'


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KILN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def answer(kiln, model, *flags, **options):
    return kiln("run", "--model_name_or_path", model, "--input", "-", *flags, input=ROW, **options)


def test_a_second_run_finds_the_artifact(kiln, tiny_classifier, classifier_artifact, cache):
    first = answer(kiln, tiny_classifier, "-O1")
    second = answer(kiln, tiny_classifier, "-O1", "--top_k", 2)
    assert first.stdout == kiln("run", "-p", classifier_artifact, "--input", "-", input=ROW).stdout
    assert "compiled" in first.stderr
    assert "no effect" not in first.stderr
    assert "compiled" not in second.stderr
    assert len(list(cache.glob("*.pef"))) == 1


def test_verify_profile_and_serve(kiln, tiny_classifier, cache):
    given = ("--model_name_or_path", tiny_classifier, "--max_seq_length", 16, "--bf16")
    assert "agrees with the reference" in kiln("verify", *given).stdout
    (artifact,) = cache.glob("*.pef")
    assert "bf16" in kiln("inspect", artifact).stdout
    profile = kiln("profile", *given, "--steps", 1)
    assert profile.stdout.startswith(str(artifact))
    assert "compiled" not in profile.stderr
    assert "agrees in the gradients" in kiln("verify", *given, "--do_train").stdout
    with serving(kiln, tiny_classifier, *given[2:]) as server:
        expected = json.loads(answer(kiln, tiny_classifier, *given[2:]).stdout)
        assert server("/predict", json.loads(ROW))[1]["logits"] == expected["logits"]
    assert len(list(cache.glob("*.pef"))) == 2


def test_errors(kiln, tiny_classifier, classifier_artifact, cache):
    kiln.fails("run", "--input", "-", saying="--model_name_or_path, or an artifact with -p")
    kiln.fails("serve", "-p", classifier_artifact, "--bf16", saying="--bf16 is for compiling")
    given = ("run", "--model_name_or_path", tiny_classifier, "--input", "-")
    kiln.fails(*given, "--target", "abacus", saying="abacus")
    kiln.fails(*given, "--do_train", "--inference", saying="contradicts")
    kiln.fails(*given, env={"KILN_CACHE_SIZE": "lots"}, saying="KILN_CACHE_SIZE")
    kiln.fails("cache", saying="kiln cache list")
    kiln.fails("cache", "prune", "--max_size", "lots", saying="--max_size")


def test_the_least_recently_used_entry_goes_first(kiln, tiny_classifier, cache):
    def use(length, **options):
        before = set(cache.glob("*.pef"))
        answer(kiln, tiny_classifier, "-O0", "--max_seq_length", length, **options)
        return next(iter(set(cache.glob("*.pef")) - before), None)

    assert "holds 0 artifacts" in kiln("cache", "list").stdout
    first, second = use(16), use(17)
    (cache / "mine.pef").write_text("not an entry")
    assert use(16) is None
    listed = kiln("cache", "list").stdout.splitlines()
    assert [line.split()[0] for line in listed[:-1]] == [first.name, second.name]
    assert f"{tiny_classifier}, text-classification inference" in listed[0]

    third = use(18, env={"KILN_CACHE_SIZE": int(2.5 * first.stat().st_size)})
    assert (first.exists(), second.exists()) == (True, False)
    assert "removed 0 artifacts" in kiln("cache", "prune").stdout
    kiln("cache", "prune", "--max_size", third.stat().st_size)
    assert (first.exists(), third.exists()) == (False, True)
    # An artifact that is larger than the whole bound still serves the command that compiled it.
    assert use(19, env={"KILN_CACHE_SIZE": 1}).exists()
    kiln("cache", "prune", "--max_size", 0)
    assert [path.name for path in cache.iterdir()] == ["mine.pef"]
