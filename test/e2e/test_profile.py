"""`kiln profile`: its FLOP counts, time attribution and predictions. No test depends on speed."""

import json
import math
import shutil
import subprocess

import pytest

from harness.answers import random_questions, write_lines
from harness.checkpoints import random_model, save_checkpoint
from harness.signals import save_vit, save_wav2vec2, save_whisper
from harness.standins import StandIns
from harness.training import labelled_questions

# The dimensions of tiny_bert.
HIDDEN, INNER, LAYERS = 72, 136, 2
STAGES = ("forward", "backward", "optimizer", "communication")


@pytest.fixture(scope="module")
def profile(kiln):
    def run(artifact, *flags, **options):
        return json.loads(
            kiln("profile", artifact, "--steps", 2, *flags, "--json", "-", **options).stdout
        )

    return run


def by_name(result):
    return {module["name"]: module for module in result["modules"]}


def forward_flops(lengths):
    per_token = 2 * (LAYERS * (4 * HIDDEN * HIDDEN + 2 * HIDDEN * INNER) + 2 * HIDDEN)
    return sum(per_token * length + LAYERS * 4 * length * length * HIDDEN for length in lengths)


def assert_adds_up(result):
    assert 0 < sum(module["ms"] for module in result["modules"]) <= result["step_ms"]
    for module in result["modules"]:
        assert sum(module[f"{stage}_ms"] for stage in STAGES) == pytest.approx(module["ms"])


@pytest.mark.parametrize("batch", [1, 40], ids=["multithreaded launches", "one stream per thread"])
def test_inference_counts_real_work(profile, tiny_artifact, batch):
    result = profile(tiny_artifact, "-b", batch, "--max_seq_length", 50, "--threads", 2)
    assert_adds_up(result)
    assert result["samples_per_second"] == pytest.approx(1e3 * batch / result["step_ms"])
    assert result["total"]["flops"] == forward_flops([50] * batch)
    modules = by_name(result)
    # A fused launch is divided among its projections, and a look-up reads only its own rows.
    for name in ("query", "key", "value"):
        flops = modules[f"bert.encoder.layer.1.attention.self.{name}"]["flops"]
        assert flops == 2 * batch * 50 * HIDDEN * HIDDEN
    embedding = sum(m["bytes"] for name, m in modules.items() if ".embeddings" in name)
    assert embedding < 6 * 4 * batch * 50 * HIDDEN


def test_the_tasks_of_each_launch_give_its_efficiency_on_more_cores(kiln, profile, tiny_artifact):
    flags = ("-b", 1, "--max_seq_length", 96)
    result = profile(tiny_artifact, *flags)
    assert [(one["cores"], one["source"]) for one in result["scaling"]] == [
        (16, "modelled"),
        (64, "modelled"),
    ]
    for scaling in result["scaling"]:
        cores, launches = scaling["cores"], scaling["launches"]
        assert sum(launch["ms"] for launch in launches) == pytest.approx(result["total"]["ms"])
        for launch in launches:
            rounds = math.ceil(launch["tasks"] / cores)
            assert launch["efficiency"] == pytest.approx(launch["tasks"] / rounds / cores)
        with_idle = sum(launch["ms"] / launch["efficiency"] for launch in launches)
        assert scaling["efficiency"] == pytest.approx(result["total"]["ms"] / with_idle)
        # Each of the three heads is divided into its four strips of queries.
        assert {one["tasks"] for one in launches if "attention" in one["kernel"]} == {12}
    assert "on 64 cores" in kiln("profile", tiny_artifact, "--steps", 1, *flags).stdout


def test_training_is_split_into_stages(profile, tiny_training_artifact):
    result = profile(tiny_training_artifact, "--max_seq_length", 40, "--overhead")
    assert_adds_up(result)
    assert (result["batch_size"], result["phase"]) == (4, "train")
    assert isinstance(result["overhead"], float)
    flops = {
        (stage, kind): sum(
            one["flops"]
            for one in result["operations"]
            if (one["stage"], one["kind"]) == (stage, kind)
        )
        for stage in STAGES
        for kind in ("matmul", "attention")
    }
    assert flops["forward", "matmul"] + flops["forward", "attention"] == forward_flops([40] * 4)
    assert flops["backward", "matmul"] == 2 * flops["forward", "matmul"]
    assert flops["backward", "attention"] == 2.5 * flops["forward", "attention"]
    assert by_name(result)["bert.embeddings.word_embeddings"]["optimizer_ms"] > 0
    memory = result["memory"]
    assert memory["optimizer"] == pytest.approx(2 * memory["gradients"], rel=0.02)
    assert sum(v for v in memory.values() if v != "measured") == result["peak_memory_bytes"]


def test_the_table_the_trace_and_the_alias(kiln, tiny_training_artifact, tmp_path):
    flags = ("--steps", 1, "--trace", tmp_path / "trace.json", "--json", tmp_path / "p.json")
    table = kiln("measure-performance", "-p", tiny_training_artifact, *flags).stdout
    for words in ("samples/s", "encoder.layer.*", "backward", "optimizer", "in fp32"):
        assert words in table
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [e["name"] for e in events if e["cat"] == "call"] == ["accumulate", "update"]
    attributed = json.loads((tmp_path / "p.json").read_text())["total"]
    for stage in STAGES:
        traced = sum(event["dur"] for event in events if event["cat"] == stage)
        assert traced / 1e3 == pytest.approx(attributed[f"{stage}_ms"], rel=1e-4)


def test_real_input(kiln, profile, tiny_bert, tiny_artifact, tiny_training_artifact, tmp_path):
    questions = random_questions(6, longest=30)
    pairs = [{"text": row["question"], "text_pair": row["context"]} for row in questions]
    tokenize = ("tokenize", "--tokenizer_name", tiny_bert, "--input")
    lines = kiln(*tokenize, write_lines(tmp_path / "pairs.jsonl", pairs)).stdout.splitlines()
    lengths = [len(json.loads(line)["input_ids"]) for line in lines]
    path = write_lines(tmp_path / "questions.jsonl", questions)
    result = profile(tiny_artifact, "--input", path, "-b", 6)
    assert (result["input"], result["total"]["flops"]) == (str(path), forward_flops(lengths))

    train = write_lines(tmp_path / "train.jsonl", labelled_questions(10))
    assert profile(tiny_training_artifact, "--train_file", train)["sequence_length"] < 384
    kiln.fails("profile", tiny_training_artifact, "--input", path, saying="--train_file")
    path.write_text(path.read_text() + "{}\n")
    kiln.fails("profile", tiny_artifact, "--input", path, saying="questions.jsonl:7")


def test_baseline_and_advice(kiln, profile, tiny_bert, tiny_artifact, tmp_path):
    rules = [{"match": "**.layer.*.attention", "attention": "unfused"}]
    (tmp_path / "a.json").write_text(json.dumps({"version": 1, "rules": rules}))
    start = ("--decisions", tmp_path / "a.json")
    unfused = kiln.compile(tiny_bert, tmp_path / "unfused.pef", *start)
    result = profile(unfused, "--baseline", tiny_artifact)
    baseline = result["baseline"]
    assert baseline["speedup"] == pytest.approx(baseline["step_ms"] / result["step_ms"])
    differing = {module["name"] for module in baseline["modules"] if module["other_work"]}
    assert "bert.encoder.layer.*.attention.self" in differing
    assert all(".attention.self" in name for name in differing)
    assert 0 < baseline["changed_share"] < 1

    # Every suggested rule compiles, and "Fuse attention" overrides the unfused rule.
    advised = [advice for advice in result["advice"] if advice["decisions"]]
    assert "Fuse attention" in [advice["title"] for advice in advised]
    flags = list(start)
    for i, advice in enumerate(advised):
        (tmp_path / f"{i}.json").write_text(json.dumps(advice["decisions"]))
        flags += ["--decisions", tmp_path / f"{i}.json"] if advice["changes"] == "none" else []
    fixed = kiln.compile(tiny_bert, tmp_path / "fixed.pef", *flags)
    assert "unfused" not in kiln("inspect", fixed, "--explain").stdout


def test_predictions_on_this_machine(profile, tiny_training_artifact):
    flags = ("--predict-batch", "4,64,1x32", "--predict-devices", "1,2")
    result = profile(tiny_training_artifact, *flags)
    same, larger, tiny, two, *_ = result["predictions"]
    for key in ("samples_per_second", "peak_memory_bytes", "batch_size"):
        assert same[key] == pytest.approx(result[key])
    assert (same["source"], result["source"]) == ("predicted", "measured")
    assert tiny["sequence_length"] == 32
    assert tiny["step_ms"] < same["step_ms"] < larger["step_ms"] < 16 * same["step_ms"]
    assert (two["devices"], same["communication_ms"]) == (2, 0) and two["communication_ms"] > 0
    assert result["devices"][0]["largest_batch"] > 64


# Milliseconds for 32 x 384 tokens in fp16, from demo/BERT/README.md of NVIDIA's TensorRT.
PUBLISHED = {
    "large": {"A100": 40.58, "L40S": 49.52, "L4": 169.12, "T4": 370.87},
    "base": {"A100": 12.85, "L40S": 14.20, "L4": 50.14, "T4": 114.90},
}


@pytest.mark.parametrize(
    ("size", "hidden", "layers", "tolerance"), [("large", 1024, 24, 0.01), ("base", 768, 12, 0.15)]
)
def test_the_calibration_on_large_predicts_base(kiln, tmp_path, size, hidden, layers, tolerance):
    config = {"model_type": "bert", "hidden_size": hidden, "num_hidden_layers": layers}
    config |= {"num_attention_heads": hidden // 64, "intermediate_size": 4 * hidden}
    (tmp_path / "config.json").write_text(json.dumps(config))
    flags = ("--task_name", "squad", "--no-weights", "-O1", "-b", 32, "-o", tmp_path / "a.pef")
    kiln("compile", "--inference", "--config_name", tmp_path, *flags)
    flags = ("--steps", 0, "--predict-device", ",".join(PUBLISHED[size]), "--json", "-")
    result = json.loads(kiln("profile", tmp_path / "a.pef", *flags).stdout)
    assert "step_ms" not in result
    predicted = {row["device"]: row["step_ms"] for row in result["predictions"]}
    assert predicted == pytest.approx(PUBLISHED[size], rel=tolerance)


def test_the_v100_is_calibrated_and_has_no_price(kiln, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    flags = ("--task_name", "squad", "--no-weights", "-O1", "-b", 32, "-o", tmp_path / "a.pef")
    kiln("compile", "--inference", "--config_name", tmp_path, *flags)
    flags = ("--steps", 0, "--predict-device", "V100", "--predict-samples", 9, "--json", "-")
    result = json.loads(kiln("profile", tmp_path / "a.pef", *flags).stdout)
    # FasterTransformer's published time for BERT-base at 32 x 384 in fp16.
    assert result["predictions"][0]["step_ms"] == pytest.approx(40.2, rel=0.01)
    assert "V100" not in {cost["device"] for cost in result["costs"]}


@pytest.mark.parametrize(
    ("device", "width", "flags"),
    [
        ("host", 32, ["--task_name", "causal-lm"]),
        ("T4", 32, ["--task_name", "causal-lm"]),
        ("L4", 512, ["--task_name", "squad"]),
        ("T4", 512, ["--task_name", "squad", "--gradient_checkpointing"]),
    ],
)
def test_the_largest_batch_is_what_the_compile_for_that_device_plans(
    kiln, tmp_path, device, width, flags
):
    config = {"model_type": "roberta", "hidden_size": width, "num_attention_heads": width // 32}
    config |= {"num_hidden_layers": 2, "intermediate_size": 4 * width}
    config |= {"max_position_embeddings": 514, "is_decoder": "causal-lm" in flags}
    (tmp_path / "config.json").write_text(json.dumps(config))
    artifact, budget = tmp_path / "a.pef", tmp_path / "budget.json"
    command = ("compile", "--config_name", tmp_path, "--max_seq_length", 512, "-b", 1, *flags)
    kiln(*command, "-o", artifact)
    asked = ("--steps", int(device == "host"), "--predict-device", device, "--json", "-")
    (capacity,) = json.loads(kiln("profile", artifact, *asked).stdout)["devices"]

    tokens = 512 * capacity["largest_batch"]
    budget.write_text(json.dumps({"version": 1, "compiler": {"token_budget": tokens}}))
    gpus = {"T4": ["--target", "cuda:sm_75", "--fp16"], "L4": ["--target", "cuda:sm_89", "--bf16"]}
    target = gpus.get(device, [])
    kiln(*command, *target, "--no-weights", "--decisions", budget, "-o", artifact)
    planned = json.loads(kiln("inspect", artifact, "--json").stdout)["memory"]["total_bytes"]
    # The unused memory is the device's own context, plus less than one more sample.
    assert 0.9 * capacity["memory_bytes"] < planned <= capacity["memory_bytes"]


@pytest.fixture
def table(repository):
    return json.loads((repository / "tools/profile/devices.json").read_text())


def test_scaling_prices_and_memory(profile, tiny_training_artifact, table, tmp_path):
    gpu = table["devices"][0] | {"name": "Mine", "per_machine": 2, "network_gb_per_s": 0.01}
    table["devices"] = [
        gpu,
        gpu | {"name": "Cramped", "memory_gib": 0.525},
        gpu | {"name": "None", "memory_gib": 0.1},
    ]
    table["instances"] = [
        {"name": "pair", "device": "Mine", "devices": 2, "usd_per_hour": 3, "date": "today"}
    ]
    (tmp_path / "table.json").write_text(json.dumps(table))
    flags = ("--device_table", tmp_path / "table.json", "--steps", 0, "-b", 16)
    asked = ("--predict-device", "mine", "--predict-devices", "1,2,4", "--predict-samples", 7200)
    result = profile(tiny_training_artifact, *flags, *asked)
    one, two, four = result["predictions"]
    assert [row["machines"] for row in (one, two, four)] == [1, 1, 2]
    assert one["samples_per_second"] < two["samples_per_second"] < 2 * one["samples_per_second"]
    assert four["samples_per_second"] < two["samples_per_second"]
    (cost,) = result["costs"]
    assert cost["usd"] == pytest.approx(2 * 3 / two["samples_per_second"])

    result = profile(tiny_training_artifact, *flags)
    roomy, cramped, none = result["predictions"]
    assert [row["fits"] for row in (roomy, cramped, none)] == [True, True, False]
    largest = [device["largest_batch"] for device in result["devices"]]
    assert largest[0] > 16 > largest[1] > largest[2] == 0
    assert cramped["token_budget"] < (largest[1] + 1) * 384 < roomy["token_budget"]


@pytest.mark.parametrize(
    ("change", "saying"),
    [
        ({"efficency": 1}, 'devices[0] has the unknown key "efficency"; did you mean "efficiency"'),
        ({"efficiency": 65}, '"efficiency" must be a number from 0.001 to 1'),
        ({"tflops": {"fp32": 8}}, '"bf16" or "fp16"'),
        ({"name": "V100"}, "must be unique"),
        ({"name": "T5"}, 'instances[0]: "device" must be the name'),
    ],
)
def test_a_bad_device_table(kiln, tiny_artifact, table, tmp_path, change, saying):
    table["devices"][0] |= change
    (tmp_path / "t.json").write_text(json.dumps(table))
    kiln.fails("profile", tiny_artifact, "--device_table", tmp_path / "t.json", saying=saying)


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        ("--predict-device A1000", "did you mean 'A100'"),
        ("--predict-batch 1,,2", "comma-separated"),
        ("--predict-batch 0", "from 1 to 4096"),
        ("--predict-batch 1x999", "takes 1 to 384"),
        ("--predict-instance g5.xlarge", "needs --predict_samples"),
        ("--steps 0 --predict-device host", "needs steps"),
        ("--steps 0 --trace t.json", "need measured steps"),
        ("-b 5000", "from 1 to 4096"),
        ("--bf16", "contradicts"),
        ("--json a.pef", "give another file"),
        ("--json - --trace -", "give another file"),
        ("--baseline train.pef", "task and phase"),
    ],
)
def test_invalid_flags(kiln, tiny_artifact, tiny_training_artifact, tmp_path, flags, saying):
    shutil.copy(tiny_artifact, tmp_path / "a.pef")
    shutil.copy(tiny_training_artifact, tmp_path / "train.pef")
    assert kiln.fails("profile", "a.pef", *flags.split(), saying=saying, cwd=tmp_path).stdout == ""
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.pef", "train.pef"]


def test_an_older_artifact_gets_a_recompile_command(kiln, repository, tmp_path):
    shutil.unpack_archive(repository / "test/compatibility/format1.tar.gz", tmp_path)
    kiln.fails("profile", tmp_path / "inference.pef", saying=["earlier release", "kiln compile"])


@pytest.mark.parametrize(
    ("save", "flags", "module"),
    [
        pytest.param(save_vit, [], "classifier", marks=pytest.mark.full),
        pytest.param(save_vit, ["--inference"], "classifier", marks=pytest.mark.full),
        pytest.param(save_wav2vec2, ["--inference"], "lm_head", marks=pytest.mark.full),
        (save_whisper, ["--inference"], "proj_out"),
    ],
)
def test_images_and_speech(kiln, profile, tmp_path, save, flags, module):
    save(tmp_path)
    kiln("compile", "--model_name_or_path", tmp_path, *flags, "-O1", "-o", tmp_path / "a.pef")
    asked = (
        "--predict-batch",
        "3,20",
        "--predict-device",
        "host,T4",
        "--html",
        tmp_path / "a.html",
    )
    result = profile(tmp_path / "a.pef", "-b", 3, *asked)
    assert_adds_up(result)
    assert by_name(result)[module]["flops"] > 0
    same, larger, *_ = result["predictions"]
    assert (
        same["step_ms"] == pytest.approx(result["step_ms"]) and larger["step_ms"] > same["step_ms"]
    )


@pytest.mark.parametrize(
    ("mesh", "replicas"),
    [
        (("--inference", "--data-parallel", "-ws", 2), 2),
        pytest.param(("--tensor-parallel", 2), 1, marks=pytest.mark.full),
        pytest.param(("--data-parallel", "-ws", 2), 2, marks=pytest.mark.full),
    ],
)
def test_meshes(kiln, profile, tmp_path, mesh, replicas):
    model, artifact = save_checkpoint(random_model(heads=2), tmp_path), tmp_path / "a.pef"
    kiln("compile", "--model_name_or_path", model, *mesh, "-O1", "-o", artifact)
    result = profile(artifact, "-b", 2, "--predict-batch", 2, "--html", tmp_path / "a.html")
    assert_adds_up(result)
    assert (result["total"]["communication_ms"] > 0) == ("--inference" not in mesh)
    assert result["samples_per_second"] == pytest.approx(2e3 * replicas / result["step_ms"])
    assert result["predictions"][0]["samples_per_second"] == pytest.approx(
        result["samples_per_second"]
    )
    kiln.fails("profile", artifact, "--predict-device", "T4", saying="profile it as one rank")


def test_an_artifact_for_a_gpu(kiln, profile, tiny_bert, tmp_path):
    flags = ("--target", "cuda:sm_80", "--max_seq_length", 16, "-b", 1)
    artifact = kiln.compile(tiny_bert, tmp_path / "a.pef", *flags)
    # An empty file hides any real driver.
    (tmp_path / "libcuda.so.1").touch()
    process = kiln("profile", artifact, env={"LD_LIBRARY_PATH": tmp_path})
    assert "all figures are predicted" in process.stderr
    assert "H200" in process.stdout and "Measured" not in process.stdout

    result = profile(artifact, "--steps", 1, env=StandIns(kiln, tmp_path / "log").env)
    assert result["total"]["flops"] == forward_flops([16])
    assert (result["memory"]["source"], type(result["overhead"])) == ("predicted", float)


NVML = """
#include <string.h>
static unsigned long long millijoules;
int nvmlInit_v2(void) { return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device) { return index >= 2; }
int nvmlDeviceGetName(void *device, char *name, unsigned room) {
  return !strcpy(name, "NVIDIA A100-SXM4-80GB");
}
int nvmlDeviceGetTotalEnergyConsumption(void *device, unsigned long long *total) {
  return !(*total = millijoules += 500);
}
"""


@pytest.mark.full
def test_a_gpus_name_and_energy_come_from_nvml(kiln, profile, tiny_bert, tmp_path):
    env = StandIns(kiln, tmp_path / "log").env
    library = ("clang-22", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libnvidia-ml.so.1")
    subprocess.run(library, input=NVML.encode(), check=True)
    env["LD_LIBRARY_PATH"] = f"{tmp_path}:{env['LD_LIBRARY_PATH']}"
    flags = ("--target", "cuda:sm_80", "--bf16", "--max_seq_length", 16, "-b", 1)
    artifact = kiln.compile(tiny_bert, tmp_path / "a.pef", *flags)
    result = profile(artifact, "--steps", 1, "--html", tmp_path / "a.html", env=env)
    assert result["machine"]["peak_bytes_per_second"] == 2000e9
    # Each of the two devices advances by two readings. CPU energy counters may add to that.
    assert "NVML" in result["energy"]["counters"] and result["energy"]["joules_per_step"] >= 2


@pytest.mark.full
def test_int8_is_measured_against_its_own_peak(kiln, profile, tiny_bert, tmp_path):
    result = profile(kiln.compile(tiny_bert, tmp_path / "a.pef", "--precision", "int8"), "-b", 1)
    assert result["total"]["flops"] == forward_flops([384])
    assert "int8" in {one["precision"] for one in result["operations"] if one["kind"] == "matmul"}
