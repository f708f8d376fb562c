"""Past 1,024 tokens, a CPU's attention takes its queries and keys in blocks."""

import json
import os

import checks
import losses
import numpy as np
import pytest
from heads import DEBERTA_V3, Subject
from oracle import of_lengths
from safetensors.numpy import save_file
from trainee import assert_same_gradients, slow

from harness.answers import run_tensors

LONGEST = 2100
# Two blocks of queries and three of keys, one key past a block, a short text and a lone token.
BATCH = of_lengths([LONGEST, 1025, 57, 1])
SMALL = {"hidden": 40, "heads": 2, "inner": 24, "max_position_embeddings": LONGEST + 2}
FORMS = {
    "global": ("bert", "tags", {}),
    "causal": ("bert", "clm", {}),
    "biased": ("mpnet", "tags", {}),
    "disentangled": (
        "deberta-v2",
        "tags",
        {"position_buckets": 256, "max_relative_positions": 512},
    ),
    "grouped": ("qwen3", "tags", {"heads": 4, "sliding_window": 700}),
    # The windows of a block of queries fit one block of keys only in the first of these.
    "narrow": ("modernbert", "tags", {"local_attention": 128}),
    "wide": ("modernbert", "tags", {"local_attention": 600}),
}
PADDED = {"compiler": {"unpad": False}}
UNFUSED = {"rules": [{"match": "**", "attention": "unfused"}]}


def prepare(kiln, scratch, form, **changes):
    family, head, settings = FORMS[form]
    return Subject(kiln, family, head, scratch, **SMALL | settings | changes)


@pytest.mark.parametrize(
    ("form", "decisions"),
    [
        *((form, {}) for form in FORMS),
        *(slow(form, PADDED) for form in FORMS),
        slow("narrow", UNFUSED),
    ],
)
def test_outputs(kiln, tmp_path, form, decisions):
    subject = prepare(kiln, tmp_path, form)
    (tmp_path / "d.json").write_text(json.dumps({"version": 1} | decisions))
    flags = ("--max_seq_length", LONGEST, "--decisions", tmp_path / "d.json")
    tensors = BATCH.tensors(subject.model.config)
    outputs = run_tensors(kiln, subject.compile("--inference", *flags), tensors, tmp_path)
    subject.assert_outputs(outputs, tensors)


@pytest.mark.parametrize(
    "form", ["narrow", "disentangled", "grouped", *map(slow, ["wide", "causal", "biased"])]
)
def test_gradients(kiln, tmp_path, form):
    subject = prepare(kiln, tmp_path, form)
    tensors = checks.labelled(subject, BATCH)
    found = checks.run_gradients(
        kiln, subject.compile("--max_seq_length", LONGEST), tensors, tmp_path
    )
    assert_same_gradients(found, losses.torch_gradients(subject.model, tensors))


@pytest.mark.parametrize("form", ["wide", slow("narrow"), slow("causal")])
def test_bf16(kiln, tmp_path, form):
    flags = ("--max_seq_length", LONGEST)
    checks.assert_rounded_gradients(prepare(kiln, tmp_path, form), "bf16", *flags, batch=BATCH)


@pytest.mark.parametrize(
    "form", ["global", "wide", *map(slow, sorted(FORMS.keys() - {"global", "wide"}))]
)
def test_int16(kiln, tmp_path, form):
    """It has about the eleven bits of fp16."""
    subject = prepare(kiln, tmp_path, form)
    tensors = BATCH.tensors(subject.model.config)

    def logits_in(precision):
        flags = ("--inference", "--max_seq_length", LONGEST, "--precision", precision)
        return run_tensors(kiln, subject.compile(*flags), tensors, tmp_path)["logits"]

    exact = logits_in("fp32")
    assert losses.norm(logits_in("int16") - exact) <= losses.norm(logits_in("fp16") - exact)


def test_blocks_have_the_dropout_masks_of_unfused_attention(kiln, tmp_path):
    subject = prepare(kiln, tmp_path, "narrow", dropout=0.2)
    tensors = checks.labelled(subject, BATCH)
    fused, unfused = (
        checks.run_gradients(
            kiln, subject.compile("--max_seq_length", LONGEST, level), tensors, tmp_path
        )
        for level in ("-O2", "-O0")
    )
    assert_same_gradients(fused, unfused)


@pytest.mark.parametrize("form", ["narrow", "causal"])
def test_the_result_depends_on_neither_the_threads_nor_the_batch(kiln, tmp_path, form):
    subject = prepare(kiln, tmp_path, form)
    artifact = subject.compile("--inference", "--max_seq_length", LONGEST)
    tensors = BATCH.tensors(subject.model.config)
    together = run_tensors(kiln, artifact, tensors, tmp_path, "--threads", 4)["logits"]
    for row, logits in enumerate(together):
        alone = {name: tensor[row : row + 1] for name, tensor in tensors.items()}
        found = run_tensors(kiln, artifact, alone, tmp_path, "--threads", 1)["logits"]
        np.testing.assert_array_equal(found[0], logits)


def planned_activations(kiln, scratch, config, *flags):
    (scratch / "config.json").write_text(json.dumps(config))
    model = ("--config_name", scratch, "--no_weights", "--task_name", "token-classification")
    kiln("compile", *model, "--max_seq_length", 4096, "-O1", "-o", scratch / "a.pef", *flags)
    return json.loads(kiln("inspect", scratch / "a.pef", "--json").stdout)["memory"]["arena_bytes"]


@pytest.mark.parametrize("phase", ["--inference=true", "--inference=false"])
@pytest.mark.parametrize(
    "flags", [(), slow(("--bf16",)), slow(("--target", "cuda:sm_80", "--bf16"))]
)
def test_relative_positions_at_most_double_the_memory(kiln, tmp_path, phase, flags):
    base = {"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12}
    base |= {"intermediate_size": 3072, "max_position_embeddings": 4098, "vocab_size": 1000}
    deberta = DEBERTA_V3 | {"position_buckets": 256, "max_relative_positions": 512}
    bert, *others = (
        planned_activations(kiln, tmp_path, base | own | {"model_type": family}, phase, *flags)
        for family, own in [("bert", {}), ("mpnet", {}), ("deberta-v2", deberta)]
    )
    assert max(others) <= 2 * bert, (bert, others)


def test_only_a_long_text_needs_the_memory_that_is_planned_for_it(kiln, tmp_path):
    longest = 262144
    sizes = {"hidden": 16, "inner": 16384, "max_position_embeddings": longest}
    subject = Subject(kiln, "qwen3", "tags", tmp_path, **sizes)
    artifact = subject.compile("--max_seq_length", longest)
    planned = json.loads(kiln("inspect", artifact, "--json").stdout)["memory"]["arena_bytes"]
    if planned < 2 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        pytest.skip("this machine can hold the plan")

    short = checks.labelled(subject, of_lengths([57, 1]))
    found = checks.run_gradients(kiln, artifact, short, tmp_path)
    assert_same_gradients(found, losses.torch_gradients(subject.model, short))

    save_file(checks.labelled(subject, of_lengths([longest])), tmp_path / "in.safetensors")
    files = ("--input_tensors", tmp_path / "in.safetensors", "--output_tensors", tmp_path / "out")
    refusal = kiln("run", "-p", artifact, *files, status=1).stderr
    assert "262144 tokens need" in refusal
    assert "--max_seq_length" in refusal


def test_training_refuses_to_start_if_the_usual_micro_batch_cannot_fit(kiln, tmp_path):
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") > 64 << 30:
        pytest.skip("this machine may hold the 129 GiB")
    config = {"model_type": "qwen3", "vocab_size": 8, "num_hidden_layers": 64}
    config |= {"hidden_size": 2, "head_dim": 2, "intermediate_size": 65536}
    config |= {"num_attention_heads": 1, "num_key_value_heads": 1}
    (tmp_path / "config.json").write_text(json.dumps(config))
    artifact, inputs = tmp_path / "a.pef", tmp_path / "in.safetensors"
    kiln(
        "compile", "--config_name", tmp_path, "--task_name", "token-classification", "-o", artifact
    )
    names = ("input_ids", "attention_mask", "labels")
    save_file({name: np.ones((2, 4), np.int64) for name in names}, inputs)
    training = ("--do_train", "--input_tensors", inputs, "--output_dir", tmp_path / "out")
    refusal = kiln("run", "-p", artifact, *training, "--max_steps", 1, status=1).stderr
    assert "2048 tokens need" in refusal
    assert "--memory_budget" in refusal
