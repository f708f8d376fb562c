"""The runtime on an imaginary GPU: its messages, --device, graphs and checkpoints."""

import json
import re
import shlex
import shutil

import pytest

from harness.answers import random_questions
from harness.directories import save_small_model
from harness.server import serving
from harness.standins import StandIns
from harness.training import logged, weights

QUESTION = '{"question": "who wrote it", "context": "ada wrote it"}\n'
TARGET = ("--target", "cuda:sm_80", "--max_seq_length", 64)
SHARDED_OPTIMIZER = ("--data-parallel", "-ws", 2, "--shard-optimizer")


@pytest.fixture(scope="module")
def artifact(kiln, tiny_bert, tmp_path_factory):
    return kiln.compile(tiny_bert, tmp_path_factory.mktemp("gpu") / "qa.pef", *TARGET)


@pytest.fixture(scope="module")
def training_artifact(kiln, tiny_bert, tmp_path_factory):
    artifact = tmp_path_factory.mktemp("gpu") / "train.pef"
    kiln("compile", "--model_name_or_path", tiny_bert, "-b", 2, *TARGET, "-o", artifact)
    return artifact


@pytest.fixture
def machine(kiln, tmp_path):
    return lambda **settings: StandIns(kiln, tmp_path / "log", **settings)


def refusal(kiln, artifact, env, *flags, **expected):
    run = ("run", "-p", artifact, "--input", "-", *flags)
    return kiln.fails(*run, input=QUESTION, env=env, **expected).stderr


def test_no_driver(kiln, artifact, tmp_path):
    # An empty file hides any real library of its name.
    (tmp_path / "libcuda.so.1").touch()
    env = {"LD_LIBRARY_PATH": tmp_path}
    refusal(kiln, artifact, env, saying=["needs NVIDIA's driver", "--target host"], status=1)


@pytest.mark.parametrize(
    ("settings", "saying", "status"),
    [
        ({"driver": 11040}, ["is for CUDA 11.4", "525 or later"], 1),
        ({"devices": 0}, ["finds no GPU", "CUDA_VISIBLE_DEVICES"], 1),
        ({"sm": 75}, ["is older, sm_75", "--target cuda:sm_75"], 2),
        ({"sm": 70}, ["needs sm_75 or later", "--target host"], 2),
        ({"memory": 1 << 20}, ["of device memory", "1.0 MiB free", "--tensor-parallel"], 1),
        ({"algorithms": 0}, ["cuBLASLt has no algorithm", "--precision"], 1),
    ],
)
def test_a_machine_that_cannot_serve(kiln, artifact, machine, settings, saying, status):
    refusal(kiln, artifact, machine(**settings).env, saying=saying, status=status)


def test_a_later_gpu_lacks_hoppers_own_instructions(kiln, tiny_bert, machine, tmp_path):
    artifact = tmp_path / "hopper.pef"
    kiln(
        "compile",
        "--inference",
        "--model_name_or_path",
        tiny_bert,
        "--target",
        "cuda:sm_90a",
        "-o",
        artifact,
    )
    saying = ["runs on no later GPU", "is sm_100", "--target cuda:sm_90"]
    refusal(kiln, artifact, machine(sm=100).env, saying=saying, status=2)


@pytest.mark.parametrize(("driver", "advice"), [(13000, "CUDA 12 or 13"), (12040, "CUDA 12, the")])
def test_no_cublas(kiln, artifact, machine, tmp_path, driver, advice):
    gpu = machine(driver=driver)
    shutil.copy(gpu.directory / "libcuda.so.1", tmp_path)
    for version in (12, 13):
        (tmp_path / f"libcublasLt.so.{version}").touch()
    env = gpu.env | {"LD_LIBRARY_PATH": tmp_path}
    refusal(kiln, artifact, env, saying=["needs cuBLASLt", advice, "LD_LIBRARY_PATH"], status=1)


def test_too_little_memory_gets_a_command_that_serves(kiln, tiny_bert, machine, tmp_path):
    (tmp_path / "large.json").write_text('{"version": 1, "compiler": {"token_budget": 262144}}')
    large = tmp_path / "large.pef"
    kiln.compile(tiny_bert, large, *TARGET, "--decisions", tmp_path / "large.json")
    gpu = machine(memory=200 << 20)
    message = refusal(kiln, large, gpu.env, saying="--memory_budget 187MiB", status=1)
    command = shlex.split(re.search(r"kiln (compile .*)", message)[1])
    del command[command.index("--decisions") : command.index("--decisions") + 2]
    kiln(*command, "-o", large)
    kiln("run", "-p", large, "--input", "-", input=QUESTION, env=gpu.env)


def test_device_chooses_the_gpu(kiln, artifact, tiny_artifact, machine):
    gpu = machine(devices=3)
    kiln("run", "-p", artifact, "--input", "-", "--device", 2, input=QUESTION, env=gpu.env)
    assert {kernel["device"] for kernel in gpu.events("kernel")} == {2}
    refusal(kiln, artifact, gpu.env, "--device", 3, saying=["no GPU 3", "sees 3"])
    refusal(kiln, tiny_artifact, gpu.env, "--device", 0, saying=["--device", "--target cuda:sm_80"])


def test_inspect_needs_no_gpu_and_verify_takes_one(kiln, tiny_bert, machine, tmp_path):
    artifact = kiln.compile(tiny_bert, tmp_path / "qa.pef", *TARGET, "--precision", "tf32")
    assert "lacks" not in kiln("inspect", artifact).stdout
    gpu = machine()
    assert "agrees" in kiln("verify", "-p", artifact, "--device", 1, env=gpu.env).stdout
    assert {(m["device"], m["type"]) for m in gpu.events("matmul")} == {(1, "tf32"), (1, "fp32")}


def test_two_streams_answer_as_the_processor_does(kiln, artifact, tiny_artifact, machine):
    questions, flags = random_questions(12, longest=12), ("--max_seq_length", 64, "--doc_stride", 8)
    expected = kiln.answer(tiny_artifact, questions, *flags)
    answers = kiln.answer(artifact, questions, *flags, "--threads", 2, env=machine().env)
    assert answers == [row | {"score": pytest.approx(row["score"], abs=1e-4)} for row in expected]


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_matmuls_run_when_cublas_offers_no_algorithm(kiln, tiny_bert, machine, tmp_path, precision):
    """Without the epilogue the bias is the addend C. Either way it is added in fp32 before the one
    rounding, so the answers are equal."""
    artifact = kiln.compile(tiny_bert, tmp_path / "qa.pef", *TARGET, "--precision", precision)
    questions = random_questions(3, longest=12)
    flags = ("--max_seq_length", 64, "--doc_stride", 8)
    gpu = machine()
    expected = kiln.answer(artifact, questions, *flags, env=gpu.env)
    queries = len(gpu.events("heuristic"))
    for settings in ({"bias_columns": 1 << 20}, {"heuristic": 0}):
        gpu = machine(**settings)
        assert kiln.answer(artifact, questions, *flags, env=gpu.env) == expected
        assert len(gpu.events("heuristic")) > queries


def test_a_reranker_needs_no_bias_epilogue_for_its_one_column(kiln, machine, tmp_path):
    model = save_small_model(tmp_path / "model", "text-classification", num_labels=1)
    rows = [{"text": "who wrote it", "text_pair": "ada wrote it"}]
    (expected,) = kiln.answer(kiln.compile(model, tmp_path / "cpu.pef"), rows)
    artifact = kiln.compile(model, tmp_path / "gpu.pef", *TARGET)
    queries = []
    for columns in (1, 2):
        gpu = machine(bias_columns=columns)
        (answer,) = kiln.answer(artifact, rows, env=gpu.env)
        assert answer["logits"] == pytest.approx(expected["logits"], abs=1e-4)
        assert any(matmul["shape"][1] == 1 for matmul in gpu.events("matmul"))
        queries.append(len(gpu.events("heuristic")))
    assert queries[0] == queries[1]


def test_an_invalidated_capture_falls_back_to_plain_launches(
    kiln, training_artifact, training_command, machine, tmp_path
):
    """The capture is invalidated at a kernel, at a matmul, and after another graph is complete."""
    command = (*training_command, "-p", training_artifact, "--doc_stride", 8, "--max_steps", 4)
    gpu = machine()
    assert "graph" not in kiln(*command, "--output_dir", tmp_path / "whole", env=gpu.env).stderr
    first_graph = gpu.events("graph")[0]["nodes"]
    for launch, graphs in ((1, 0), (2, 0), (3, 0), (first_graph + 1, 1)):
        gpu, output = machine(synchronize_at=launch), tmp_path / str(launch)
        messages = kiln(*command, "--output_dir", output, env=gpu.env).stderr
        assert messages.count("captures no more graphs") == 1
        assert len(gpu.events("capture")) == graphs
        assert weights(output) == weights(tmp_path / "whole")


def assert_exits_after_a_fault(server):
    messages = server.process.communicate(timeout=120)[1]
    assert server.process.returncode == 1
    assert re.search("error: the server stopped.*restart it.*unspecified launch failure", messages)
    with pytest.raises(ConnectionRefusedError):
        server("/health")


def test_a_fault_in_a_request_stops_the_server(kiln, artifact, machine):
    gpu = machine()
    with serving(kiln, artifact, env=gpu.env) as server:
        assert server("/predict", json.loads(QUESTION))[0] == 200
    with serving(kiln, artifact, env=machine(fault_at=len(gpu.events("kernel")) + 1).env) as server:
        assert server("/predict", json.loads(QUESTION))[0] == 200
        assert server("/health") == (200, {"status": "ok"})
        status, reply = server("/predict", json.loads(QUESTION))
        assert status == 500
        assert "the GPU reports a fault" in reply["error"]
        assert_exits_after_a_fault(server)


def test_health_finds_a_fault_of_an_idle_gpu(kiln, artifact, machine, tmp_path):
    with serving(kiln, artifact, env=machine(fault_file=tmp_path / "fault").env) as server:
        assert server("/health") == (200, {"status": "ok"})
        (tmp_path / "fault").touch()
        fault = {"error": "the GPU has failed", "error_type": "Unhealthy"}
        assert server("/health") == (503, fault)
        assert_exits_after_a_fault(server)


def test_the_server_outlives_an_error_that_is_no_fault(kiln, artifact, machine):
    with serving(kiln, artifact, env=machine(algorithms=0).env) as server:
        assert server("/predict", json.loads(QUESTION))[0] == 500
        assert server("/health") == (200, {"status": "ok"})


def test_a_network_fault_ends_the_run(kiln, tiny_bert, training_command, machine, tmp_path):
    """The stand-ins abort a process that would wait forever, which gives another status."""
    artifact = tmp_path / "train.pef"
    mesh = ("--data-parallel", "-ws", 2)
    kiln("compile", "--model_name_or_path", tiny_bert, "-b", 2, *TARGET, *mesh, "-o", artifact)
    command = (*training_command, "-p", artifact, "--doc_stride", 8, "--max_steps", 2)
    gpu = machine()
    kiln(*command, "--output_dir", tmp_path / "whole", env=gpu.env)
    assert {event["device"] for event in gpu.events("destroy")} == {0, 1}
    assert not gpu.events("abort")

    last = len(gpu.events("collective")) // 2
    for collective in (1, last):
        gpu = machine(network_fault_at=collective)
        saying = ["a collective between the GPUs failed", "the network failed"]
        output = ("--output_dir", tmp_path / str(collective))
        kiln.fails(*command, *output, env=gpu.env, saying=saying, status=1)
        assert gpu.events("abort")
        assert not gpu.events("destroy")


def test_training_replays_graphs_and_resumes(
    kiln, training_artifact, training_command, machine, tmp_path
):
    command = (*training_command, "-p", training_artifact, "--doc_stride", 8, "--logging_steps", 1)
    command += ("--max_steps", 8, "--save_steps", 4)
    gpu = machine()
    kiln(*command, "--output_dir", tmp_path / "whole", env=gpu.env)
    assert 0 < len(gpu.events("capture")) < len(gpu.events("graph"))
    assert len(gpu.events("heuristic")) < len(gpu.events("matmul")) / 4

    resume = ("--resume_from_checkpoint", tmp_path / "whole/checkpoint-4")
    kiln(*command, *resume, "--output_dir", tmp_path / "resumed", env=gpu.env)
    assert weights(tmp_path / "resumed") == weights(tmp_path / "whole")
    assert logged(tmp_path / "resumed", "loss") == logged(tmp_path / "whole", "loss")


@pytest.mark.parametrize("flags", [(), pytest.param(SHARDED_OPTIMIZER, marks=pytest.mark.full)])
def test_rounded_weights_follow_the_masters(
    kiln, tiny_bert, training_command, machine, tmp_path, flags
):
    """The optimizer writes the first run's 16-bit weights, and the second run rounds its own from
    the checkpoint. A stale copy on either side would change the losses."""
    artifact = tmp_path / "train.pef"
    model = ("--model_name_or_path", tiny_bert, "--bf16")
    kiln("compile", *model, "-b", 2, *TARGET, "-o", artifact, *flags)
    command = (*training_command, "-p", artifact, "--doc_stride", 8, "--logging_steps", 1)
    command += ("--max_steps", 4, "--save_steps", 2)
    env = machine().env
    kiln(*command, "--output_dir", tmp_path / "whole", env=env)
    resume = ("--resume_from_checkpoint", tmp_path / "whole/checkpoint-2")
    kiln(*command, *resume, "--output_dir", tmp_path / "resumed", env=env)
    assert weights(tmp_path / "resumed") == weights(tmp_path / "whole")
    assert logged(tmp_path / "resumed", "loss") == logged(tmp_path / "whole", "loss")
