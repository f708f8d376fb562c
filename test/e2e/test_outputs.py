"""No command destroys an input, and an output keeps its link, its mode and its kind."""

import concurrent.futures
import io
import itertools
import json
import os
import shutil
import stat
import subprocess

import numpy as np
import pytest
from safetensors.numpy import save_file

from harness.answers import write_lines
from harness.checkpoints import random_model, save_checkpoint
from harness.directories import add_adapter, compile_directory, load_model, save_small_model
from harness.interrupts import kill_after
from harness.signals import random_image, save_vit
from harness.texts import varied_texts
from harness.training import checkpoint_steps, read_json, weights

ROWS = [{"text": text, "label": n % 2} for n, text in enumerate(varied_texts(12))]


@pytest.fixture(scope="module")
def site(kiln, tiny_classifier, classifier_artifact, repository, tmp_path_factory):
    """A directory with an input of every kind."""
    import pandas as pd

    directory = tmp_path_factory.mktemp("site")
    for name in ("model", "tokenizer", "config"):
        shutil.copytree(tiny_classifier, directory / name)
    for name in ("a.pef", "baseline.pef"):
        shutil.copy(classifier_artifact, directory / name)
    kiln("compile", "--model_name_or_path", tiny_classifier, "-O0", "-o", directory / "train.pef")
    for name in ("rows", "train", "dev", "test", "calibration"):
        write_lines(directory / f"{name}.jsonl", ROWS)
    (directory / "data").mkdir()
    pd.DataFrame(ROWS).to_parquet(directory / "data/validation-0.parquet")
    (directory / "rules.json").write_text('{"version": 1}')
    shutil.copy(repository / "tools/profile/devices.json", directory)
    save_file({"input_ids": np.array([[2, 9, 3]])}, directory / "in.safetensors")
    return directory


MODEL = ["model/model.safetensors", "model/config.json", "model/vocab.txt"]
BOUND = "--model_name_or_path model --tokenizer_name tokenizer"
COMPILING = (
    f"{BOUND} --inference --config_name config --train_file train.jsonl --decisions rules.json"
)
COMPILED = [*MODEL, "tokenizer/vocab.txt", "config/config.json", "train.jsonl", "rules.json"]
# A command, the files that it reads, and its outputs. For a directory, a file that it gets.
COMMANDS = {
    "compile": (
        f"compile {COMPILING} --precision int8 --calibration_file calibration.jsonl -o new.pef",
        [*COMPILED, "calibration.jsonl"],
        {"-o": "", "--dump_ir": "00-graph.mlir"},
    ),
    "compile by name": (f"compile {COMPILING} --pef n", COMPILED, {"--output_folder": "n/n.pef"}),
    "lines": (
        f"run -p a.pef {BOUND} --input rows.jsonl",
        ["a.pef", *MODEL, "tokenizer/tokenizer_config.json", "rows.jsonl"],
        {"--output": ""},
    ),
    "shards": ("run -p a.pef --input data", ["data/validation-0.parquet"], {"--output": ""}),
    "tensors": (
        f"run -p a.pef {BOUND} --input_tensors in.safetensors",
        ["a.pef", *MODEL, "in.safetensors"],
        {"--output_tensors": ""},
    ),
    "predict": (
        f"run -p a.pef {BOUND} --do_eval --validation_file dev.jsonl"
        " --do_predict --test_file test.jsonl",
        ["a.pef", *MODEL, "dev.jsonl", "test.jsonl"],
        {"--output_dir": "predictions.jsonl"},
    ),
    "data set": (
        "run -p a.pef --do_eval --dataset_name data",
        ["data/validation-0.parquet"],
        {"--output_dir": "eval_results.json"},
    ),
    "train": (
        f"run -p train.pef {BOUND} --do_train --train_file train.jsonl --overwrite_output_dir",
        ["train.pef", *MODEL, "train.jsonl"],
        {"--output_dir": "model.safetensors"},
    ),
    "tokenize": (
        "tokenize --tokenizer_name tokenizer --input rows.jsonl",
        ["tokenizer/vocab.txt", "rows.jsonl"],
        {"--output": ""},
    ),
    "inspect": ("inspect a.pef", ["a.pef"], {"--dump_decisions": ""}),
    "profile": (
        f"profile a.pef {BOUND} --steps 1 --input rows.jsonl --baseline baseline.pef"
        " --device_table devices.json",
        ["a.pef", *MODEL, "rows.jsonl", "baseline.pef", "devices.json"],
        {"--json": "", "--html": "", "--trace": ""},
    ),
    "tune": (
        f"tune {COMPILING} --input rows.jsonl --time_budget 0.01s",
        [*COMPILED, "rows.jsonl"],
        {"-o": ""},
    ),
}


def contents_of(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("case", COMMANDS)
def test_no_output_changes_a_byte_of_an_input(kiln, site, tmp_path, case):
    command, inputs, outputs = COMMANDS[case]
    directory = shutil.copytree(site, tmp_path / "site")
    before = contents_of(directory)
    ways = itertools.product(inputs, outputs.items(), [None, os.symlink, os.link])
    for number, (name, (flag, inside), link) in enumerate(ways):
        output = directory / name
        if link:
            output = tmp_path / str(number) / "output"
            (output / inside).parent.mkdir(parents=True)
            link(directory / name, output / inside)
        elif inside:
            continue
        kiln.fails(*command.split(), flag, output, cwd=directory, saying="would overwrite")
        assert contents_of(directory) == before, (name, flag, link)


def test_every_command_that_writes_is_tried(kiln):
    listed = kiln("--help").stdout.partition("Commands:\n")[2].partition("\n\n")[0]
    tried = {command.split()[0] for command, _, _ in COMMANDS.values()}
    assert {line.split()[0] for line in listed.splitlines()} - tried == {"cache", "serve", "verify"}


@pytest.fixture
def directory(site, tmp_path):
    return shutil.copytree(site, tmp_path / "site")


def test_inputs_that_lie_where_outputs_go(kiln, directory):
    (directory / "out/checkpoint-1").mkdir(parents=True)
    for name in ("out/predictions.jsonl", "rows.jsonl.partial", "out/checkpoint-1/train.jsonl"):
        shutil.copy(directory / "rows.jsonl", directory / name)
    shutil.copy(directory / "rules.json", directory / "new.int8.json")
    before, training = contents_of(directory), "run -p train.pef --do_train --overwrite_output_dir"
    for command in [
        "run -p a.pef --do_predict --test_file out/predictions.jsonl --output_dir out",
        "run -p a.pef --input rows.jsonl.partial --output rows.jsonl",
        "run -p a.pef --model_name_or_path model --input rows.jsonl --output model/tokenizer.json",
        f"{training} --train_file out/checkpoint-1/train.jsonl --output_dir out",
        f"{training} --train_file train.jsonl --model_name_or_path model --output_dir model/.",
        f"{COMMANDS['compile'][0]} --decisions new.int8.json",
    ]:
        kiln.fails(*command.split(), cwd=directory, saying="would")
    with (directory / "rows.jsonl").open("a+") as rows:
        for streams in [{"stdout": rows}, {"stdin": rows}]:
            files = ["rows.jsonl"] if "stdout" in streams else ["-", "--output", "rows.jsonl"]
            command = [kiln.path, "run", "-p", "a.pef", "--input", *files]
            assert subprocess.run(command, cwd=directory, timeout=60, **streams).returncode == 2
    assert contents_of(directory) == before


def test_outputs_may_lie_beside_inputs(kiln, directory):
    for _ in range(2):
        for command in [
            "compile --inference -O0 --model_name_or_path model -o model/a.pef",
            "run -p a.pef --model_name_or_path model --do_eval --dataset_name data"
            " --output_dir model",
            "run -p a.pef --do_predict --test_file test.jsonl --output_dir .",
            "run -p a.pef --input data --output data/answers.jsonl",
        ]:
            kiln(*command.split(), cwd=directory)


def test_files_that_an_input_names(kiln, directory, tmp_path):
    add_adapter(load_model(directory / "model", "text-classification")).save_pretrained(
        directory / "adapter"
    )
    save_vit(tmp_path / "vit", num_hidden_layers=1)
    random_image(30, 30).save(directory / "cat.png")
    (directory / "images.csv").write_text("image\ncat.png\n")
    cached = directory / "hub/models--a--b/blobs/1f"
    cached.parent.mkdir(parents=True)
    cached.write_text("weights")
    (directory / "link").symlink_to(cached)
    vit, before = compile_directory(kiln, tmp_path / "vit", "-O0"), contents_of(directory)
    kiln.fails("run", "-p", vit, "--input", "images.csv", "--output", "cat.png", cwd=directory)
    for output in ("model/model.safetensors", "link"):
        kiln.fails(
            "compile",
            "--model_name_or_path",
            "adapter",
            "-o",
            output,
            cwd=directory,
            saying="would",
        )
    assert contents_of(directory) == before


@pytest.fixture(scope="module")
def embedder(kiln, tmp_path_factory):
    return compile_directory(
        kiln, save_small_model(tmp_path_factory.mktemp("e") / "m", "feature-extraction"), "-O0"
    )


WRITERS = {
    "a.pef": "compile --inference -O0 --model_name_or_path model -o",
    "a.jsonl": "run -p a.pef --input rows.jsonl --output",
    "a.npy": "run -p {embedder} --input rows.jsonl --output",
    "a.safetensors": "run -p a.pef --input_tensors in.safetensors --output_tensors",
    "a.json": "inspect a.pef --dump_decisions",
}


@pytest.mark.parametrize("name", WRITERS)
def test_links_modes_pipes_and_devices(kiln, site, embedder, tmp_path, name):
    def write(path):
        kiln(*WRITERS[name].format(embedder=embedder).split(), path, cwd=site)

    plain, private, link, pipe, device = (tmp_path / f"{kind}-{name}" for kind in "12345")
    write(plain)
    private.touch(0o600)
    link.symlink_to(private.name)
    write(link)
    assert link.is_symlink() and stat.S_IMODE(private.stat().st_mode) == 0o600
    assert private.read_bytes() == plain.read_bytes()

    os.mkfifo(pipe)
    # With a writer of our own, the reader does not wait for ever if Kiln replaces the pipe.
    keeper = os.open(pipe, os.O_RDWR)
    with pipe.open("rb") as reader, concurrent.futures.ThreadPoolExecutor() as pool:
        received = pool.submit(reader.read)
        try:
            write(pipe)
        finally:
            os.close(keeper)
        assert received.result() == plain.read_bytes() and pipe.is_fifo()
    device.symlink_to(os.devnull)
    write(device)
    assert device.is_char_device()
    if name.endswith(".npy"):
        assert len(np.load(io.BytesIO(plain.read_bytes()))) == len(ROWS)


@pytest.mark.parametrize("name", ["a.jsonl", "a.npy"])
def test_a_resume_proves_that_it_is_the_same_job(kiln, embedder, tmp_path, name):
    output, partial = tmp_path / name, tmp_path / f"{name}.partial"
    rows, others = (write_lines(tmp_path / f"{n}.in", ROWS[n:]) for n in (0, 1))
    model = save_small_model(tmp_path / "other", "feature-extraction", seed=1)
    command = ("run", "-p", embedder, "--output", output)
    kiln(*command, "--input", rows)
    whole = output.read_bytes()
    kill_after(kiln, command, ROWS[:5], lambda: partial.stat().st_size > len(whole) / 4)
    kept = partial.read_bytes()
    for change, saying in [
        (("--input", others), "not produced from the same row"),
        (("-p", compile_directory(kiln, model, "-O0")), "another artifact"),
        (("--model_name_or_path", model), "another checkpoint"),
        (("--max_seq_length", 100), "other flags"),
    ]:
        kiln.fails(*command, "--input", rows, "--resume", *change, saying=saying)
        assert partial.read_bytes() == kept
    assert "resuming after" in kiln(*command, "--input", rows, "--resume", "--threads", 1).stderr
    assert output.read_bytes() == whole


def test_a_resume_sees_a_change_anywhere_in_a_file(kiln, classifier_artifact, tmp_path):
    rows = write_lines(tmp_path / "rows.jsonl", ROWS * 20)
    command = ["run", "-p", classifier_artifact, "--input", rows, "--output", tmp_path / "a.jsonl"]
    # A limit on the size of files stops the first run part of the way.
    subprocess.run(["prlimit", "--fsize=4000", kiln.path, *command], capture_output=True)
    write_lines(rows, ROWS * 19 + ROWS[::-1])
    kiln.fails(*command, "--resume", saying="another input")
    (tmp_path / "a.jsonl.partial.job").unlink()
    kiln.fails(*command, "--resume", saying="cannot tell which run")


def test_a_run_stops_if_its_artifact_is_written_over(kiln, directory, tmp_path):
    other = compile_directory(
        kiln, save_small_model(tmp_path / "m", "text-classification", seed=1), "-O1"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [kiln.path, "run", "-p", directory / "a.pef", "--input", "-"], text=True, **pipes
    ) as job:
        print(json.dumps(ROWS[0]), file=job.stdin, flush=True)
        assert "logits" in job.stdout.readline()
        with (directory / "a.pef").open("r+b") as file:
            file.write(other.read_bytes())
        answers, messages = job.communicate(json.dumps(ROWS[0]))
    assert (job.returncode, answers) == (1, "") and "written over" in messages


RESUME = ("--resume_from_checkpoint", "True")


def test_resuming_does_not_replace_something_else(kiln, training_command, tmp_path):
    command = (*training_command, "--max_steps", 1, *RESUME, "--output_dir", tmp_path)
    for name in ("config.json", "tokenizer.json", "job.log"):
        (tmp_path / name).write_text("{}")
    before = contents_of(tmp_path)
    kiln.fails(*command, saying="holds no checkpoint")
    assert contents_of(tmp_path) == before
    for name in ("config.json", "tokenizer.json"):
        (tmp_path / name).unlink()
    kiln(*command)


def test_resuming_needs_the_same_starting_weights(kiln, training_command, tiny_bert, tmp_path):
    output = tmp_path / "out"
    command = (*training_command, "--max_steps", 4, "--save_steps", 2, "--output_dir", output)
    kiln(*command)
    before, other = contents_of(output), save_checkpoint(random_model(seed=1), tmp_path / "other")
    kiln.fails(
        *command, *RESUME, "--model_name_or_path", other, saying="started from other weights"
    )
    assert contents_of(output) == before
    kiln(*command, *RESUME, "--model_name_or_path", tiny_bert)
    earlier = output / "checkpoint-2"
    kiln(*command, "--resume_from_checkpoint", earlier, "--model_name_or_path", earlier)
    assert weights(output) == before[output / "model.safetensors"]


def test_overwriting_leaves_nothing_of_the_earlier_run(kiln, training_command, tmp_path):
    command = (
        *training_command,
        "--save_steps",
        2,
        "--report_to",
        "tensorboard",
        "--output_dir",
        tmp_path,
    )
    kiln(*command, "--max_steps", 6, "--do_eval")
    for name in ("pytorch_model.bin", "predictions.jsonl", "notes.txt"):
        (tmp_path / name).write_text("old")
    (tmp_path / "model.safetensors").chmod(0o600)
    before = contents_of(tmp_path)
    kiln.fails(*command, "--overwrite_output_dir", "--train_file", tmp_path / "none")
    assert contents_of(tmp_path) == before

    kiln(*command, "--max_steps", 2, "--overwrite_output_dir")
    assert checkpoint_steps(tmp_path) == [2] and len(list(tmp_path.glob("runs/kiln/*"))) == 1
    files = {path.name for path in tmp_path.iterdir() if path.is_file()}
    results = {"all_results.json", "train_results.json", "trainer_state.json"}
    assert (
        files
        == {"config.json", "model.safetensors", "vocab.txt", "tokenizer_config.json", "notes.txt"}
        | results
    )
    assert "eval_f1" not in read_json(tmp_path / "all_results.json")
    assert stat.S_IMODE((tmp_path / "model.safetensors").stat().st_mode) == 0o600
