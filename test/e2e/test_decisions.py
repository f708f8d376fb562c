"""Decision files: the schema, the shipped files, what rules change, and what mistakes get."""

import json
from pathlib import Path

import jsonschema
import pytest

from harness.checkpoints import random_model, save_checkpoint

DIRECTORY = Path(__file__).resolve().parents[2] / "human_decisions"
SHIPPED = sorted((DIRECTORY / "compiler_configs").glob("*.json"))
SCHEMA = json.loads((DIRECTORY / "schema.json").read_text())
LAYER = "bert.encoder.layer"


def described(kiln, artifact):
    return json.loads(kiln("inspect", artifact, "--json").stdout)


def setting(description, path, op, key):
    (module,) = [m for m in description["modules"] if (m["path"], m["op"]) == (path, op)]
    return module["settings"][key]


def write_rules(path, *rules):
    """Rule i is on line i + 2."""
    path.write_text('{"rules": [\n' + ",\n".join(map(json.dumps, rules)) + "\n]}")
    return path


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_shipped_files_follow_the_schema(path):
    jsonschema.validate(json.loads(path.read_text()), SCHEMA)


def test_the_schema_refuses_a_misspelt_setting():
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"rules": [{"match": "**", "precison": "bf16"}]}, SCHEMA)


@pytest.mark.parametrize(
    "path",
    [path for path in SHIPPED if '"mesh"' not in path.read_text() and "gpu" not in path.stem],
    ids=lambda path: path.stem,
)
def test_shipped_files_are_found_by_name_and_keep_answers_right(
    kiln, tiny_distilbert, tmp_path, path
):
    artifact = kiln.compile(
        tiny_distilbert, tmp_path / "a.pef", "--decisions", path.name, cwd=tmp_path
    )
    assert described(kiln, artifact)["flags"]["decisions"] == [path.name]
    assert "agrees" in kiln("verify", "-p", artifact).stdout


def test_flags_then_files_then_later_rules(kiln, tiny_bert, tmp_path):
    first = write_rules(tmp_path / "first.json", {"match": f"{LAYER}.*", "precision": "fp32"})
    second = write_rules(
        tmp_path / "second.json",
        {"match": "**.self", "attention": "unfused"},
        {"match": f"{LAYER}.1.output", "precision": "bf16", "layout": "row_major"},
    )
    flags = ["--bf16", "--decisions", first, "--mac-human-decision", second]
    artifact = kiln.compile(tiny_bert, tmp_path / "a.pef", *flags)
    description = described(kiln, artifact)
    for path, op, key, value, origin in [
        ("qa_outputs", "linear", "precision", "bf16", "--bf16"),
        (f"{LAYER}.0.output.dense", "linear", "precision", "fp32", f"{first}:2"),
        (f"{LAYER}.1.output.dense", "linear", "precision", "bf16", f"{second}:3"),
        (f"{LAYER}.0.attention.self", "attention", "attention", "unfused", f"{second}:2"),
    ]:
        assert setting(description, path, op, key) == {"value": value, "origin": origin}
    kiln("verify", "-p", artifact)


def test_training_keeps_embeddings_in_fp32_unless_a_rule_narrows_them(kiln, tiny_bert, tmp_path):
    words, places = "bert.embeddings.word_embeddings", "bert.embeddings.position_embeddings"
    rules = write_rules(tmp_path / "a.json", {"match": places, "precision": "bf16"})
    model = ("--model_name_or_path", tiny_bert, "-o", tmp_path / "a.pef")
    kiln("compile", *model, "--bf16", "--decisions", rules)
    description = described(kiln, tmp_path / "a.pef")
    assert setting(description, words, "embedding", "precision")["value"] == "fp32"
    assert setting(description, places, "embedding", "precision")["value"] == "bf16"
    assert setting(description, "qa_outputs", "linear", "precision")["value"] == "bf16"


def test_what_a_pass_declined_is_dumped_and_compiles_to_the_same_plan(kiln, tmp_path):
    model = save_checkpoint(random_model(heads=2), tmp_path / "model")

    def compile_to_plan(name, *flags):
        ir = tmp_path / name
        kiln.compile(model, tmp_path / f"{name}.pef", "--no-weights", "--dump-ir", ir, *flags)
        (plan,) = ir.glob("*-plan-memory.mlir")
        return plan.read_text()

    rules = write_rules(tmp_path / "a.json", {"match": "**.0.**.key", "layout": "row_major"})
    plan = compile_to_plan("a", "--tensor-parallel", 2, "--decisions", rules)
    query = setting(
        described(kiln, tmp_path / "a.pef"), f"{LAYER}.0.attention.self.query", "linear", "fuse_qkv"
    )
    assert query == {"value": False, "origin": "the decisions for its query, key and value differ"}
    kiln("inspect", tmp_path / "a.pef", "--dump-decisions", tmp_path / "all.json")
    assert compile_to_plan("b", "--decisions", tmp_path / "all.json") == plan


@pytest.mark.parametrize(
    ("rule", "saying"),
    [
        ({"match": "**", "precison": "bf16"}, 'did you mean "precision"'),
        ({"match": "**", "layout": "row-major"}, 'did you mean "row_major"'),
        ({"match": "bert.encoder.layers.*", "layout": "packed"}, f'did you mean "{LAYER}.*"'),
        ({"match": "**.LayerNorm", "fuse_qkv": False}, "only layer_norm"),
        ({"match": "**", "shard": "column"}, "cannot be sharded on one rank"),
        ({"match": "**", "recompute": True}, 'add "phase": "train"'),
    ],
)
def test_a_mistake_gets_its_line_and_leaves_no_artifact(kiln, tiny_bert, tmp_path, rule, saying):
    file = write_rules(tmp_path / "d.json", {"match": "**", "precision": "fp32"}, rule)
    command = ["compile", "--inference", "--model_name_or_path", tiny_bert, "--decisions", file]
    kiln.fails(*command, "-o", tmp_path / "a.pef", saying=[f"{file}:3: ", saying])
    assert list(tmp_path.iterdir()) == [file]


def test_a_missing_file_gets_the_nearest_shipped_name(kiln, tiny_bert, tmp_path):
    command = ["compile", "--inference", "--model_name_or_path", tiny_bert, "-o", "a.pef"]
    saying = ["fast_compile.json", "the nearest is faster_compile.json"]
    kiln.fails(*command, "--decisions", "fast_compile.json", saying=saying, cwd=tmp_path)
