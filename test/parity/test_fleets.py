"""An artifact for several CPUs holds its weights once, and each variant agrees with PyTorch."""

import json
import platform
import shutil
import subprocess

import losses
import pytest
import torch
from meshes import mesh_flags
from oracle import BF16_FACTOR, FP32_TOLERANCE, LONG, SHORT, distance, torch_logits
from quantized import assert_int8, assert_int16
from trainee import slow

from harness import cpu
from harness.answers import random_questions, write_lines
from harness.artifact import read_variants
from harness.checkpoints import random_model, save_checkpoint
from harness.ranks import MPIRUN

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64" or not cpu.has("avx2"), reason="needs x86-64 with AVX2"
)

FLEET = ("--target", "x86-64")
MIXED = ("--target", "aarch64,x86-64-v2,x86-64-v3")
# For each variant, the value of KILN_MAX_CPU_ISA that selects it and the CPU's flag for that.
LIMITS = {
    "sapphirerapids": ("amx", "amx_int8"),
    "znver4": ("avx512_bf16", "avx512_bf16"),
    "cascadelake": ("avx512_vnni", "avx512_vnni"),
    "x86-64-v4": ("avx512", "avx512bw"),
    "alderlake": ("avx2_vnni", "avx_vnni"),
    "x86-64-v3": ("avx2", "avx2"),
    "x86-64-v2": ("sse4", "sse4_2"),
}
VARIANTS = {
    "fp32": ["x86-64-v4", "x86-64-v3"],
    "bf16": ["sapphirerapids", "znver4", "x86-64-v4", "x86-64-v3"],
    "int16": ["cascadelake", "x86-64-v4", "alderlake", "x86-64-v3"],
    "int8": ["sapphirerapids", "znver4", "cascadelake", "x86-64-v4", "alderlake", "x86-64-v3"],
}


def inspect(kiln, artifact):
    return json.loads(kiln("inspect", artifact, "--json").stdout)


def names_of(kiln, artifact):
    return [variant["name"] for variant in inspect(kiln, artifact)["variants"]]


@pytest.fixture
def limit_to(monkeypatch):
    """limit_to(variant): hides what the variant does not use. Skips if the CPU cannot run it."""

    def limit(variant):
        value, flag = LIMITS[variant]
        is_slow = variant == "znver4" and cpu.is_intel() and cpu.has("avx512_fp16")
        if not cpu.has(flag) or is_slow:
            pytest.skip(f"this CPU does not take the variant {variant}")
        monkeypatch.setenv("KILN_MAX_CPU_ISA", value)

    return limit


@pytest.fixture(scope="module")
def flags_for(tmp_path_factory):
    """Each precision's flags. In int8 all other ops stay fp32, as in the model of its rounding."""
    rules = tmp_path_factory.mktemp("int8") / "rules.json"
    rule = {"match": "**.layer.*", "op": "linear", "precision": "int8"}
    rules.write_text(json.dumps({"version": 1, "rules": [rule]}))
    return {
        "fp32": (),
        "bf16": ("--bf16",),
        "int16": ("--precision", "int16"),
        "int8": ("--decisions", rules),
    }


def assert_agrees(oracle, artifact, precision):
    if precision == "fp32":
        oracle.assert_fp32(artifact, [SHORT, LONG])
    elif precision == "bf16":
        oracle.assert_bf16(artifact)
    elif precision == "int16":
        assert_int16(oracle, artifact)
    else:
        assert_int8(oracle, artifact)


@pytest.mark.parametrize("hidden", [72, slow(776)])
@pytest.mark.parametrize(
    ("precision", "variant"), [(key, name) for key, names in VARIANTS.items() for name in names]
)
def test_each_variant(kiln, oracle_for, flags_for, limit_to, hidden, precision, variant):
    oracle = oracle_for("bert", hidden)
    artifact = oracle.compile(*FLEET, *flags_for[precision])
    assert names_of(kiln, artifact) == VARIANTS[precision]
    limit_to(variant)
    assert inspect(kiln, artifact)["target"]["name"] == variant
    assert_agrees(oracle, artifact, precision)


@pytest.mark.parametrize("precision", ["int8", slow("bf16")])
def test_amx_on_a_model_of_its_instructions(bert, flags_for, tile_model, precision):
    targets = ("--target", "sapphirerapids,x86-64-v3")
    assert_agrees(bert, bert.compile(*targets, *flags_for[precision], *tile_model), precision)


@pytest.mark.parametrize("variant", ["x86-64-v3", "x86-64-v2"])
@pytest.mark.parametrize("precision", ["int8", "int16", slow("fp32"), slow("bf16")])
def test_a_list_of_two_architectures(kiln, bert, flags_for, limit_to, precision, variant):
    artifact = bert.compile(*MIXED, *flags_for[precision])
    assert names_of(kiln, artifact) == ["x86-64-v3", "x86-64-v2", "aarch64"]
    limit_to(variant)
    assert inspect(kiln, artifact)["target"]["name"] == variant
    assert_agrees(bert, artifact, precision)


@pytest.mark.parametrize("precision", VARIANTS)
def test_all_variants_use_one_copy_of_the_weights(bert, flags_for, precision):
    variants = read_variants(bert.compile(*FLEET, *flags_for[precision]))
    segments = [segment for variant in variants for segment in variant["segments"]]
    assert len({segment["offset"] for segment in segments if segment["kind"] == "Weights"}) == 1
    code = {segment["offset"] for segment in segments if segment["kind"] == "Code"}
    assert len(code) == len(VARIANTS[precision])


@pytest.mark.parametrize("variant", ["cascadelake", "x86-64-v3"])
def test_binding_another_checkpoint(bert, flags_for, limit_to, tmp_path, variant):
    artifact, other = bert.compile(*FLEET, *flags_for["int8"]), random_model(seed=5)
    limit_to(variant)
    flags = ("--model_name_or_path", save_checkpoint(other, tmp_path))
    assert_int8(bert, artifact, *flags, model=other)


@pytest.mark.parametrize("variant", VARIANTS["fp32"])
def test_gradients(trainee_for, limit_to, variant):
    trainee = trainee_for("bert-qa")
    artifact = trainee.compile(*FLEET)
    limit_to(variant)
    trainee.assert_gradients(artifact)


@pytest.mark.full
@pytest.mark.parametrize("variant", VARIANTS["bf16"])
def test_bf16_gradients(trainee_for, limit_to, variant):
    trainee = trainee_for("bert-qa")
    artifact = trainee.compile(*FLEET, "--bf16")
    limit_to(variant)
    right = trainee.expected()[1]
    zero = losses.vanishing(right)
    allowed = losses.errors(trainee.expected(autocast=torch.bfloat16)[1], right, zero)
    errors = losses.errors(trainee.gradients(artifact, trainee.tensors())[1], right, zero)
    assert not [name for name, error in errors.items() if not error <= BF16_FACTOR * allowed[name]]


@pytest.fixture(scope="module")
def sharded(kiln, tmp_path_factory):
    """A model, and its artifact for two tensor ranks."""
    directory, model = tmp_path_factory.mktemp("sharded"), random_model(heads=4, layers=1)
    checkpoint = save_checkpoint(model, directory / "model")
    return model, kiln.compile(checkpoint, directory / "a.pef", *FLEET, *mesh_flags(2, 1))


@pytest.mark.parametrize("variant", VARIANTS["fp32"])
def test_tensor_parallelism(bert, sharded, limit_to, variant):
    model, artifact = sharded
    limit_to(variant)
    expected = torch_logits(model, SHORT.tensors(model.config))
    assert distance(bert.run(artifact, SHORT), expected) <= FP32_TOLERANCE


def test_the_ranks_of_a_mesh_must_take_one_variant(kiln, sharded, limit_to, tmp_path):
    limit_to("x86-64-v4")
    rows = write_lines(tmp_path / "rows.jsonl", random_questions(1))
    rank = (kiln.path, "run", "-p", sharded[1], "--input", rows)
    command = (*MPIRUN, "-n", 1, *rank, ":", "-n", 1, "env", "KILN_MAX_CPU_ISA=avx2", *rank)
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120)
    assert process.returncode != 0
    assert "the artifact's variant" in process.stderr


@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="needs qemu-user")
def test_older_cpus_under_qemu(kiln, bert):
    artifact, row = bert.compile(*FLEET), random_questions(1)[0]

    def run_on(model):
        command = ["qemu-x86_64", "-cpu", model, kiln.path, "run", "-p", artifact, "--input", "-"]
        return subprocess.run(command, input=json.dumps(row), capture_output=True, text=True)

    expected = kiln.answer(artifact, [row], env={"KILN_MAX_CPU_ISA": "avx2"})
    assert [json.loads(run_on("Haswell").stdout)] == expected
    refusal = run_on("Nehalem")
    assert refusal.returncode == 2
    assert "'x86-64-v3', and this machine's CPU lacks avx, avx2, fma, f16c;" in refusal.stderr


def test_inspect_marks_the_variant_of_this_machine(kiln, bert):
    text = kiln("inspect", bert.compile(*FLEET), env={"KILN_MAX_CPU_ISA": "avx2"}).stdout
    lines = [line.strip() for line in text.partition("\ntarget")[2].splitlines()]
    assert lines[0].startswith("x86-64-v4") and lines[1].startswith("this machine lacks avx512f")
    assert "x86-64-v3" in lines[2] and lines[3] == "this machine takes this variant"


def test_the_limit_is_named_in_errors(kiln, bert):
    command = ("run", "-p", bert.compile(*FLEET), "--input", "-")
    kiln.fails(*command, env={"KILN_MAX_CPU_ISA": "sse4"}, saying="under KILN_MAX_CPU_ISA=sse4")
    kiln.fails(*command, env={"KILN_MAX_CPU_ISA": "avx3"}, saying=["'avx3'", "avx2_vnni"])


def test_the_ir_of_each_variant_has_a_directory(kiln, tiny_bert, tmp_path):
    flags = ("--target", "x86-64-v3,haswell,x86-64-v4", "-O0", "--dump-ir", tmp_path / "ir")
    given = ("--inference", "--model_name_or_path", tiny_bert, "-o", tmp_path / "a.pef")
    assert kiln("compile", *given, *flags).stderr.count("x86-64-v3 serves both") == 1
    firsts = sorted(path.parent.name for path in (tmp_path / "ir").glob("*/00-frontend.mlir"))
    assert firsts == ["x86-64-v3", "x86-64-v4"]


@pytest.mark.parametrize(
    ("targets", "saying"),
    [
        ("x86-64,cuda:sm_80", "only CPUs can share an artifact"),
        ("cuda:sm_80,cuda:sm_90", "only CPUs can share an artifact"),
        ("x86-64,", "an empty name"),
        ("x86-64,znver", "Did you mean 'znver"),
    ],
)
def test_lists_that_are_refused(kiln, tiny_bert, tmp_path, targets, saying):
    model = ("--model_name_or_path", tiny_bert, "-o", tmp_path / "a.pef")
    kiln.fails("compile", "--inference", *model, "--target", targets, saying=saying)


def test_weights_that_need_a_matmul_need_a_variant_that_runs(kiln, tmp_path):
    relative = {"relative_attention": True, "share_att_key": True, "pos_att_type": ["c2p", "p2c"]}
    model = save_checkpoint(random_model("deberta-v2", layers=1, **relative), tmp_path / "model")
    command = ("compile", "--inference", "--model_name_or_path", model, "-o", tmp_path / "a.pef")
    kiln.fails(*command, "--target", "aarch64", saying="Add a CPU that it can run")
    kiln(*command, "--target", "aarch64,x86-64-v3")


@pytest.mark.full
@pytest.mark.timed
@pytest.mark.parametrize("limit", ["amx", "avx2"])
@pytest.mark.parametrize("precision", VARIANTS)
def test_size_and_speed_on_distilbert(kiln, squad_model, tmp_path, monkeypatch, precision, limit):
    monkeypatch.setenv("KILN_MAX_CPU_ISA", limit)
    flags = ("--precision", precision)
    single = kiln.compile(squad_model, tmp_path / "single.pef", *flags)
    fleet = kiln.compile(squad_model, tmp_path / "fleet.pef", *FLEET, *flags)
    size = fleet.stat().st_size / single.stat().st_size
    steps = ("-b", 4, "--max_seq_length", 128, "--steps", 60)
    profile = kiln("profile", fleet, "--baseline", single, *steps, "--json", "-")
    speed = json.loads(profile.stdout)["baseline"]["speedup"]
    variant = inspect(kiln, fleet)["target"]["name"]
    print(f"\n{precision}, {variant}: {size:.3f} times the host's size, {speed:.3f} its speed")
    assert size <= 1.10
    assert speed >= 0.97
