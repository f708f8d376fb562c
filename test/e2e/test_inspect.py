"""`kiln inspect`: the summary, the JSON, the explanation and the dumped decisions."""

import json
import shutil

import jsonschema
import pytest


def described(kiln, artifact):
    return json.loads(kiln("inspect", "--json", artifact).stdout)


def test_the_summary(kiln, tiny_artifact):
    summary = kiln("inspect", tiny_artifact).stdout
    for words in ["BertForQuestionAnswering", "384 tokens", "forward", "logits: f32 [tokens, 2]"]:
        assert words in summary


def test_the_json(kiln, tiny_bert, tiny_artifact):
    from safetensors.numpy import load_file

    description = described(kiln, tiny_artifact)
    tensors = load_file(tiny_bert / "model.safetensors")
    assert description["file_bytes"] == tiny_artifact.stat().st_size
    assert description["model"]["parameters"] == sum(tensor.size for tensor in tensors.values())
    assert description["flags"] == {"inference": True, "model_name_or_path": str(tiny_bert)}
    assert description["target"]["missing_features"] == []
    assert description["settings"]["compiler.opt_level"] == {"value": 2, "origin": "default"}
    assert {entry["name"] for entry in description["entry_points"]} >= {"forward", "bind"}
    memory = description["memory"]
    ends = [b["offset"] + b["bytes"] for b in memory["buffers"] if b["storage"] == "arena"]
    assert 0 < max(ends) <= memory["arena_bytes"]


def test_explain_groups_equal_layers_and_names_the_rule(kiln, tiny_bert, tmp_path):
    rule = {"match": "**.layer.1.intermediate", "precision": "bf16"}
    (tmp_path / "d.json").write_text(json.dumps({"rules": [rule]}))
    kiln.compile(tiny_bert, "a.pef", "--decisions", "d.json", cwd=tmp_path)
    text = kiln("inspect", tmp_path / "a.pef", "--explain").stdout
    assert "bert.encoder.layer.{0..1}.attention.self (attention)\n" in text
    assert "bert.encoder.layer.0.intermediate.dense (linear)\n" in text
    assert "layer.1.intermediate.dense (linear)\n  precision=bf16  <- d.json:1\n" in text


@pytest.mark.parametrize("flags", [[], ["-O0"], ["--bf16"]], ids=["default", "O0", "bf16"])
def test_dumped_decisions_reproduce_the_artifact(kiln, repository, tiny_bert, tmp_path, flags):
    rules = [
        {"match": "**.layer.1.intermediate", "tile": {"rows": 48}, "fuse_epilogue": False},
        {"match": "**.layer.0.attention", "attention": "unfused", "precision": "fp32"},
    ]
    own, dumped = tmp_path / "own.json", tmp_path / "dumped.json"
    own.write_text(json.dumps({"compiler": {"token_budget": 768}, "rules": rules}))
    first = kiln.compile(tiny_bert, tmp_path / "first.pef", *flags, "--decisions", own)
    assert kiln("inspect", first, "--dump-decisions", dumped).stdout == ""
    schema = json.loads((repository / "human_decisions/schema.json").read_text())
    jsonschema.validate(json.loads(dumped.read_text()), schema)

    second = kiln.compile(tiny_bert, tmp_path / "second.pef", *flags, "--decisions", dumped)
    before, after = described(kiln, first), described(kiln, second)
    for part in ["segments", "entry_points", "memory"]:
        assert after[part] == before[part]
    assert kiln("inspect", second, "--dump-decisions", "-").stdout == dumped.read_text()


def test_dumping_never_overwrites_the_artifact(kiln, tiny_artifact, tmp_path):
    copy = tmp_path / "a.pef"
    shutil.copy(tiny_artifact, copy)
    kiln.fails("inspect", copy, "--dump-decisions", copy, saying="overwrite")
    assert copy.read_bytes() == tiny_artifact.read_bytes()


def test_a_file_that_is_not_an_artifact(kiln, tmp_path):
    (tmp_path / "text.pef").write_text("no artifact")
    for name in ["text.pef", "missing.pef"]:
        kiln.fails("inspect", tmp_path / name, saying=name)
