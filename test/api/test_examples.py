"""The scripts in examples/pytorch, on tiny models."""

import math
import re
import runpy
import sys

import pytest
import transformers

from harness.checkpoints import random_model, save_checkpoint

TEXTS = ["ada wrote the first program", "who wrote it", "the engine is the first of a engine"]


@pytest.fixture
def run(package, repository, monkeypatch, capsys):
    def run(name, *arguments):
        script = str(repository / "examples/pytorch" / name)
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        variables = runpy.run_path(script)
        return variables, capsys.readouterr().out

    return run


def checkpoint_and_texts(directory, family, task):
    model = random_model(family, hidden=24, inner=40, task=task, pad_token_id=0)
    (directory / "texts.txt").write_text("\n".join(TEXTS * 16))
    return save_checkpoint(model, directory / "model"), directory / "texts.txt"


def losses_in(output):
    losses = [float(loss) for loss in re.findall(r"loss ([^,\s]+)", output)]
    assert all(map(math.isfinite, losses))
    return losses


def test_masked_lm(run, kiln, tmp_path):
    source, texts = checkpoint_and_texts(tmp_path, "bert", "fill-mask")
    variables, output = run("masked_lm.py", source, texts, tmp_path / "trained")
    assert len(losses_in(output)) == 3
    explanation = kiln("inspect", *variables["model"].kiln_artifacts, "--explain").stdout
    for setting in "attention=fused", "precision=bf16", "recompute=true":
        assert re.search(f"{setting}.*<- .*masked_lm.json", explanation)
    before, after = map(
        transformers.BertForMaskedLM.from_pretrained, [source, tmp_path / "trained"]
    )
    assert not after.cls.predictions.bias.equal(before.cls.predictions.bias)


def test_custom_attention(run, kiln, tmp_path):
    source, texts = checkpoint_and_texts(tmp_path, "roberta", "fill-mask")
    variables, output = run("custom_attention.py", source, texts)
    losses = losses_in(output)
    assert len(losses) == 6
    explanation = kiln("inspect", *variables["model"].kiln_artifacts, "--explain").stdout
    assert "attention=fused" in explanation and "compiler.unpad=true" in explanation


def test_profile(run):
    _, output = run("profile_model.py", 32)
    assert "Time by module" in output and "self_attn" in output and "linear1" in output
