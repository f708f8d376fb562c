"""`auto` picks the target's fastest precision, and real models keep their scores in each."""

import json
import statistics

import pytest
from trainee import slow

from harness.training import read_json

INT8, INT16 = ("--precision", "int8"), ("--precision", "int16")
AVX2 = ("--target", "x86-64-v3")


@pytest.mark.parametrize(
    ("flags", "chosen"),
    [
        (("--inference", *AVX2), "int8"),
        (("--inference", "--target", "generic"), "fp32"),
        (AVX2, "int16"),
        slow(("--target", "cascadelake"), "int16"),
        slow(("--target", "skylake-avx512"), "fp32"),
        slow(("--target", "znver4"), "bf16"),
        slow(("--inference", "--target", "cuda:sm_75"), "fp16"),
    ],
)
def test_auto(kiln, bert, tmp_path, flags, chosen):
    model = ("--model_name_or_path", bert.directory, "--no-weights", "-o", tmp_path / "a.pef")
    kiln("compile", *model, "--precision", "auto", *flags)
    modules = json.loads(kiln("inspect", tmp_path / "a.pef", "--json").stdout)["modules"]
    used = {m["settings"]["precision"]["value"] for m in modules if "precision" in m["settings"]}
    # Calibration keeps this random model's noisiest layers in the next precision.
    assert used | {"fp32"} == {"fp32", chosen} | ({"int16"} if chosen == "int8" else set())


# Each checkpoint with its data, its metric and that metric in fp32.
SCORES = {
    "squad": (
        "distilbert/distilbert-base-cased-distilled-squad",
        "squad/dev-v1.1.json",
        "f1",
        87.02,
    ),
    "sst2": (
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "sst2/dev.tsv",
        "accuracy",
        794 / 872,
    ),
    "stsb": ("sentence-transformers/all-MiniLM-L6-v2", "stsb/dev.csv", "spearmanr", 0.8672),
}


@pytest.mark.full
@pytest.mark.parametrize("case", SCORES)
@pytest.mark.parametrize(
    ("flags", "floor"),
    [(INT8, 0.99), ((*INT8, *AVX2), 0.99), (("--precision", "bf16"), 0.997), (INT16, 0.999)],
    ids=["int8", "int8-avx2", "bf16", "int16"],
)
def test_accuracy_floor(kiln, hub_model, kiln_data, tmp_path, record_property, case, flags, floor):
    name, data, metric, exact = SCORES[case]
    artifact = kiln.compile(hub_model(name), tmp_path / "a.pef", *flags)
    results = kiln("run", "-p", artifact, "--do_eval", "--validation_file", kiln_data / data)
    score = json.loads(results.stdout)[f"eval_{metric}"]
    record_property(metric, score)
    assert score >= floor * exact


@pytest.mark.full
def test_fine_tuning_in_int16_ends_within_a_point_of_fp32(kiln, hub_model, kiln_data, tmp_path):
    rows = tmp_path / "train.tsv"
    rows.write_text("".join((kiln_data / "sst2/train.tsv").read_text().splitlines(True)[:2001]))
    model = ("--model_name_or_path", hub_model("distilbert/distilbert-base-uncased"))
    task = ("--task_name", "text-classification", "--max_seq_length", 128, "-b", 32)
    evaluation = ("--do_eval", "--validation_file", kiln_data / "sst2/dev.tsv")

    def fine_tune(precision, seed):
        artifact, out = tmp_path / "a.pef", tmp_path / f"{precision}-{seed}"
        both = ("--train_file", rows, "--seed", seed)
        kiln("compile", *model, *task, *both, "--precision", precision, "-o", artifact)
        steps = ("--do_train", "--num_train_epochs", 1, "--save_strategy", "no")
        kiln("run", "-p", artifact, *steps, *both, *evaluation, "--output_dir", out)
        return read_json(out / "eval_results.json")["eval_accuracy"]

    scores = {name: [fine_tune(name, seed) for seed in (1, 2, 3)] for name in ("fp32", "int16")}
    print(scores)
    assert statistics.mean(scores["fp32"]) > 0.8
    assert statistics.mean(scores["int16"]) >= statistics.mean(scores["fp32"]) - 0.01
