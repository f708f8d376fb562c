"""`kiln compile --exported_program`, with and without a task."""

import io
import json
import zipfile

import numpy as np
import pytest
import torch
from oracle import FP32_TOLERANCE, distance

from harness.answers import run_tensors
from harness.directories import PAIR_ROWS, field, load_model, row_logits

AUTO = torch.export.Dim.AUTO


class Tagger(torch.nn.Module):
    def __init__(self, reads_padding=False):
        super().__init__()
        self.reads_padding = reads_padding
        self.words = torch.nn.Embedding(50, 32)
        self.layers = torch.nn.ModuleList(
            torch.nn.TransformerEncoderLayer(32, 2, 64, dropout=0, batch_first=True)
            for _ in range(2)
        )
        self.head = torch.nn.Linear(32, 4)

    def forward(self, ids, mask):
        x = self.words(ids)
        for layer in self.layers:
            x = layer(x, src_key_padding_mask=mask == 0)
        return {"tags": self.head(x + x.mean(1, keepdim=True) if self.reads_padding else x)}


def save_program(module, inputs, path):
    shapes = {name: {0: AUTO, 1: AUTO} for name in inputs}
    torch.export.save(torch.export.export(module, (), inputs, dynamic_shapes=shapes), path)
    return path


def save_tagger(path, **settings):
    torch.manual_seed(0)
    module = Tagger(**settings)
    ids = torch.ones(3, 7, dtype=torch.long)
    return module, save_program(module, {"ids": ids, "mask": ids.clone()}, path)


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    return save_tagger(tmp_path_factory.mktemp("tagger") / "tagger.pt2")


def command_for(program, directory, *flags):
    return ("compile", "--inference", "--exported_program", program, *flags, "-o", directory / "a")


def error_of(kiln, module, artifact):
    ids = np.random.default_rng(0).integers(50, size=(4, 19))
    mask = (np.arange(19) < np.array([[19], [1], [8], [12]])).astype(np.int64)
    found = run_tensors(kiln, artifact, {"ids": ids, "mask": mask}, artifact.parent)["tags"]
    expected = module(torch.tensor(ids), torch.tensor(mask))["tags"].detach().numpy()
    return distance(found[mask == 1], expected[mask == 1])


def inspect(kiln, artifact):
    return json.loads(kiln("inspect", artifact, "--json").stdout)


def write_decisions(directory, **sections):
    (directory / "d.json").write_text(json.dumps({"version": 1, **sections}))
    return "--decisions", directory / "d.json"


@pytest.mark.parametrize(
    "flags",
    [
        (),
        ("-O0",),
        ("--tensor-parallel", 2),
        ("--data-parallel", "-ws", 2),
        ("--max_seq_length", 19),
    ],
    ids=str,
)
def test_a_module_with_no_task_matches_pytorch(kiln, tagger, tmp_path, flags):
    module, program = tagger
    summary = kiln(*command_for(program, tmp_path, *flags)).stdout
    assert "Tagger for inference" in summary
    assert error_of(kiln, module, tmp_path / "a") <= FP32_TOLERANCE
    assert inspect(kiln, tmp_path / "a")["settings"]["compiler.unpad"]["value"] == (
        flags != ("-O0",)
    )


def test_decisions_name_the_module_s_own_paths(kiln, tagger, tmp_path):
    module, program = tagger
    rules = [{"match": "layers.1.linear1", "precision": "int8"}]
    flags = (*write_decisions(tmp_path, rules=rules), "--dump-ir", tmp_path / "ir")
    kiln(*command_for(program, tmp_path, *flags))
    modules = inspect(kiln, tmp_path / "a")["modules"]
    precisions = {
        m["path"]: m["settings"]["precision"]["value"] for m in modules if m["op"] == "linear"
    }
    assert [path for path, value in precisions.items() if value == "int8"] == ["layers.1.linear1"]
    # A product of int8 operands has a relative error near 2^-7.
    assert FP32_TOLERANCE < error_of(kiln, module, tmp_path / "a") < 2**-5
    stages = [path.stem.partition("-")[2] for path in (tmp_path / "ir").iterdir()]
    assert "fuse-attention" in stages
    assert "unpad" not in stages


def test_a_gpu_target_and_a_memory_budget_apply(kiln, tagger, tmp_path):
    kiln(*command_for(tagger[1], tmp_path, "--target", "cuda:sm_80", "--bf16", "--no_weights"))
    described = inspect(kiln, tmp_path / "a")
    assert (described["target"]["name"], described["has_weights"]) == ("cuda:sm_80", False)
    kiln.fails(*command_for(tagger[1], tmp_path, "--memory_budget", "1MiB"), saying="cannot be met")


def test_a_module_that_reads_its_padding_is_compiled_padded(kiln, tmp_path):
    module, program = save_tagger(tmp_path / "padded.pt2", reads_padding=True)
    kiln(*command_for(program, tmp_path))
    assert error_of(kiln, module, tmp_path / "a") <= FP32_TOLERANCE
    unpad = inspect(kiln, tmp_path / "a")["settings"]["compiler.unpad"]
    assert unpad["value"] is False
    flags = write_decisions(tmp_path, compiler={"unpad": True})
    kiln.fails(*command_for(program, tmp_path, *flags), saying=["d.json:1", unpad["origin"]])


def test_the_cache_knows_a_program_by_its_contents(kiln, tagger, tmp_path):
    program = tmp_path / "m.pt2"
    program.write_bytes(tagger[1].read_bytes())
    command = ("compile", "--inference", "--exported_program", program)
    command += ("--artifact_cache", tmp_path / "cache")
    first = kiln(*command).stdout.splitlines()[-1]
    assert kiln(*command).stdout == first + "\n"
    save_tagger(program, reads_padding=True)
    assert kiln(*command).stdout.splitlines()[-1] != first


def test_the_backward_pass_has_no_optimizer_and_no_mesh(kiln, tagger, tmp_path):
    command = ("compile", "--autograd", "--exported_program", tagger[1], "-o", tmp_path / "a")
    kiln.fails(*command, saying="--no_weights")
    kiln.fails(*command, "--no_weights", "--tensor-parallel", 2, saying="one rank")
    kiln(*command, "--no_weights", "--gradient_checkpointing")
    names = [entry["name"] for entry in inspect(kiln, tmp_path / "a")["entry_points"]]
    assert "autograd" in names
    assert "update" not in names


@pytest.mark.parametrize(
    "flags",
    [
        ("--task_name", "squad"),
        ("--tokenizer_name", "t"),
        ("--config_overrides", "a=1"),
        ("--num_labels", 2),
        ("--pooling", "cls"),
        ("--revision", "main"),
        ("--trust_remote_code",),
        ("--calibration_file", "c.jsonl", "--precision", "int8"),
    ],
    ids=lambda flags: flags[0],
)
def test_a_flag_that_needs_a_task_is_refused(kiln, tagger, tmp_path, flags):
    kiln.fails(*command_for(tagger[1], tmp_path, *flags), saying=flags[0])


def test_a_program_is_neither_trained_without_a_loss_nor_overwritten(kiln, tagger, tmp_path):
    command = ("compile", "--exported_program", tagger[1], "-o")
    kiln.fails(*command, tmp_path / "a", saying="kiln.optimize")
    kiln.fails(*command, tagger[1], "--inference", saying="would overwrite")


def rezip(data, suffix="", change=None, method=zipfile.ZIP_STORED):
    """Changes the members whose names end in `suffix`, or drops them if `change` gives None."""
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(out := io.BytesIO(), "w") as new:
        for name in old.namelist():
            contents = (
                change(old.read(name)) if change and name.endswith(suffix) else old.read(name)
            )
            if contents is not None:
                new.writestr(name, contents, method)
    return out.getvalue()


def state_dict_file(_):
    torch.save(torch.nn.Linear(2, 2).state_dict(), file := io.BytesIO())
    return file.getvalue()


BAD_FILES = {
    "empty": lambda data: b"",
    "text": lambda data: b"not an archive",
    "truncated": lambda data: data[: len(data) // 2],
    "checkpoint": state_dict_file,
    "compressed": lambda data: rezip(data, method=zipfile.ZIP_DEFLATED),
    "no graph": lambda data: rezip(data, "model.json", lambda _: None),
    "cut graph": lambda data: rezip(data, "model.json", lambda text: text[:-100]),
    "graph of another form": lambda data: rezip(data, "model.json", lambda _: b"[1]"),
    "deep graph": lambda data: rezip(data, "model.json", lambda _: b"[" * 100_000),
    "no weight": lambda data: rezip(data, "weight_0", lambda _: None),
    "short weight": lambda data: rezip(data, "weight_0", lambda weight: weight[:-4]),
    "pickled weights": lambda data: rezip(
        data, "weights_config.json", lambda text: text.replace(b'pickle": false', b'pickle": true')
    ),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_is_named_and_leaves_no_artifact(kiln, tagger, tmp_path, kind):
    (tmp_path / "bad.pt2").write_bytes(BAD_FILES[kind](tagger[1].read_bytes()))
    kiln.fails(*command_for(tmp_path / "bad.pt2", tmp_path), saying="bad.pt2")
    assert not (tmp_path / "a").exists()


def test_a_directory_gives_a_program_its_task(kiln, tiny_classifier, tagger, tmp_path):
    model = load_model(tiny_classifier, "text-classification")
    model.classifier.bias.data += 1
    names = "input_ids", "attention_mask", "token_type_ids"
    inputs = {name: torch.ones(3, 7, dtype=torch.long) for name in names}
    program = save_program(model, inputs, tmp_path / "classifier.pt2")
    directory = ("--model_name_or_path", tiny_classifier)
    command = command_for(program, tmp_path, *directory)
    kiln(*command, env={"KILN_PYTHON": "false"})
    expected = np.array(row_logits(model, tiny_classifier, PAIR_ROWS))
    assert distance(field(kiln, tmp_path / "a", "logits", PAIR_ROWS), expected) <= FP32_TOLERANCE

    kiln.fails(*command, "--num_labels", 3, saying="[batch, 3]")
    kiln.fails(*command, "--task_name", "squad", saying="`start_logits`")
    kiln.fails(*command, "--config_overrides", "hidden_act=relu", saying="hidden_act")
    kiln.fails(*command, *write_decisions(tmp_path, compiler={"unpad": False}), saying="alone")
    kiln.fails(*command_for(tagger[1], tmp_path, *directory), saying=["`logits`", "gives tags"])


def test_the_decisions_that_trade_accuracy_for_speed(kiln, tmp_path):
    def compile_with(activation, *flags, status=0):
        module, ids = Tagger(), torch.ones(3, 7, dtype=torch.long)
        for layer in module.layers:
            layer.activation = activation
        program = save_program(module, {"ids": ids, "mask": ids.clone()}, tmp_path / "a.pt2")
        flags += ("--target", "cuda:sm_80", "--bf16", "--no_weights")
        return kiln(*command_for(program, tmp_path, *flags), status=status)

    def launches_with(*flags):
        compile_with(torch.nn.functional.gelu, *flags)
        entries = json.loads(kiln("inspect", tmp_path / "a", "--json").stdout)["entry_points"]
        return next(entry["launches"] for entry in entries if entry["name"] == "forward")

    def bytes_of_norms(launches):
        return sum(one["bytes"] for one in launches if any("norm" in m for m in one["modules"]))

    fast = ("--decisions", "fast_gpu.json")
    exact, approximate = launches_with(), launches_with(*fast)
    assert len(approximate) == len(exact) - 2
    assert bytes_of_norms(approximate) < 0.7 * bytes_of_norms(exact)

    refusal = compile_with(lambda x: x * (1 + torch.erf(x / 2**0.5)) / 2, *fast, status=2)
    assert "approximate_gelu cannot be honoured" in refusal.stderr
