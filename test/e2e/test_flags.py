"""The command line: help, spelling, the Trainer's flags, and those that contradict an artifact."""

import dataclasses
import json
import re
import shlex
import shutil

import pytest

from harness.command import Kiln

QUESTION = {"question": "Who wrote it?", "context": "Ada wrote it in 1843."}


def test_version_and_help(kiln):
    assert re.fullmatch(
        r"kiln [\d.]+\nartifact format 2\nLLVM 22[\d.]+\n", kiln("--version").stdout
    )
    for command, flag in [
        ("compile", "--model_name_or_path"),
        ("run", "--input_tensors"),
        ("inspect", "--explain"),
        ("verify", "--threads"),
        ("tokenize", "--tokenizer_name"),
        ("profile", "--predict_batch"),
        ("tune", "--time_budget"),
    ]:
        assert command in kiln("--help").stdout
        assert flag in kiln(command, "--help").stdout
    used, _, idle = kiln("compile", "-h").stdout.partition("Accepted for compatibility")
    assert "--mac_v2" in idle and "--mac_v2" not in used
    assert "tile_model" not in used + idle


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        ([], "no command"),
        (["compiel"], "did you mean 'compile'"),
        (["profile"], "-p FILE"),
        (["run", "--inptu", "-"], "did you mean --input?"),
        (["run", "--input", "-"], "-p FILE"),
        (["run", "-p"], "-p needs a value"),
        (["run", "-p", "a.pef", "--threads", "0"], "from 1 to"),
        (["run", "-p", "a.pef", "--optim", "sgd"], "would change the results"),
        (["inspect", "a.pef", "b.pef"], "'b.pef' belongs to no flag"),
    ],
)
def test_bad_command_lines(kiln, arguments, saying):
    assert kiln.fails(*arguments, saying=saying).stdout == ""


def test_every_flag_of_the_trainer_is_known(kiln):
    from transformers import TrainingArguments

    names = [field.name for field in dataclasses.fields(TrainingArguments) if field.init]
    assert [n for n in names if "has no flag" in kiln.fails("run", f"--{n}=1").stderr] == []


def test_compile_says_when_the_compiler_is_missing(kiln, tmp_path):
    alone = Kiln(shutil.copy(kiln.path, tmp_path))
    alone.fails("compile", "--config_name", "x", "-o", "a.pef", saying="kiln-compile", status=1)


def test_the_long_inference_commands(kiln, tiny_bert, tmp_path):
    row = {"id": "1", "question": QUESTION["question"]}
    row["answers"] = [{"text": "Ada", "answer_start": 0}]
    squad = {"data": [{"paragraphs": [{"context": QUESTION["context"], "qas": [row]}]}]}
    (tmp_path / "DATA").mkdir()
    (tmp_path / "DATA/dev-v1.1.json").write_text(json.dumps(squad))
    (tmp_path / "M").symlink_to(tiny_bert)
    common = """--tokenizer_name M --do_eval --do_lower_case --data_dir DATA --max_seq_length 384
        --per_device_eval_batch_size 32 -b 32 --overwrite_output_dir --seed 1206287
        --task_name squad --module_name squad --cache_dir OUT/cache --model_name_or_path M"""
    compiling = f"""compile --inference {common} --output_dir=OUT/c2 --mac-v2 --pef hook_inf
        --mac-human-decision human_decisions/compiler_configs/faster_compile.json
        --output-folder=OUT"""
    running = f"""run --inference {common} -p OUT/hook_inf/hook_inf.pef --learning_rate 3e-05
        --eval_steps 6000 --per_device_train_batch_size 32 --output_dir=OUT/eval"""

    messages = kiln(*compiling.split(), cwd=tmp_path).stderr
    assert "using the faster_compile.json that ships with Kiln" in messages
    assert re.search("no effect on this compile: .*--mac_v2", messages)
    messages = kiln(*running.split(), cwd=tmp_path).stderr
    assert re.search("no effect on this run: .*--learning_rate", messages)
    assert json.loads((tmp_path / "OUT/eval/eval_results.json").read_text())["eval_samples"] == 1


def test_flags_that_agree_with_the_artifact_change_nothing(kiln, tiny_artifact):
    flags = ["--inference", "--precision=fp32", "--bf16", "False", "-O2", "--target", "host"]
    expected = kiln.answer(tiny_artifact, [QUESTION])
    assert kiln.answer(tiny_artifact, [QUESTION], *flags) == expected
    process = kiln("run", "-p", tiny_artifact, "--input", "-", "--dataloader-num-workers", 4)
    assert "warning: Kiln does not support --dataloader_num_workers" in process.stderr


@pytest.mark.parametrize(
    "flags",
    [["--bf16"], ["-O0", "--target", "generic"], ["--decisions", "unfused.json"]],
    ids=" ".join,
)
def test_a_contradiction_gives_a_command_that_serves(kiln, tiny_artifact, tmp_path, flags):
    message = kiln.fails("run", "-p", tiny_artifact, "--input", "-", *flags).stderr
    kiln(*shlex.split(message.splitlines()[-1])[1:], cwd=tmp_path)
    assert "answer" in kiln.answer(tmp_path / "new.pef", [QUESTION], *flags)[0]
