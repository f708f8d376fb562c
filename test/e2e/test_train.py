"""`kiln run --do_train`: what it learns, its schedules and its files."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file

from harness.answers import run_tensors
from harness.training import checkpoint_steps, labelled_questions, logged, read_json, weights


@pytest.fixture(scope="module")
def trained(kiln, training_command, tmp_path_factory):
    directory = tmp_path_factory.mktemp("trained")
    flags = "--num_train_epochs 14.3 --logging_steps 10 --eval_steps 50 --save_steps 25"
    flags += " --save_total_limit 2 --report_to tensorboard"
    process = kiln(*training_command, *flags.split(), "--output_dir", directory)
    assert json.loads(process.stdout) == read_json(directory / "all_results.json")
    return directory


def test_it_learns_and_writes_the_trainers_files(trained):
    from transformers import TrainerState

    state = TrainerState.load_from_json(trained / "trainer_state.json")
    assert (state.global_step, state.epoch, state.train_batch_size) == (115, 14.375, 4)
    losses, scores = logged(trained, "loss"), logged(trained, "eval_f1")
    assert list(losses) == list(range(10, 115, 10)) and losses[110] < losses[10] / 4
    assert list(scores) == [50, 100, 115] and scores[115] > 50
    assert checkpoint_steps(trained) == [100, 115]
    assert weights(trained) == weights(trained / "checkpoint-115")
    results = read_json(trained / "train_results.json")
    assert results["train_samples_per_second"] * results["train_runtime"] == pytest.approx(432)
    assert losses[110] < results["train_loss"] < losses[10]
    assert read_json(trained / "all_results.json") == results | read_json(
        trained / "eval_results.json"
    )


def test_tensorboard_reads_the_log(trained):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(trained / "runs/kiln")).Reload()
    for tag, key in [("train/loss", "loss"), ("eval/f1", "eval_f1")]:
        found = {event.step: event.value for event in events.Scalars(tag)}
        assert found == pytest.approx(logged(trained, key))


def test_transformers_and_other_artifacts_take_the_model(
    kiln, trained, tiny_artifact, tiny_training_artifact, tmp_path
):
    import torch
    import transformers

    model, report = transformers.AutoModelForQuestionAnswering.from_pretrained(
        trained, output_loading_info=True
    )
    assert not any(report.values()) and model.dtype == torch.float32
    tokenizer = transformers.AutoTokenizer.from_pretrained(trained)
    inputs = dict(tokenizer("who wrote it", "ada wrote 1 program", return_tensors="pt"))
    expected = model(**inputs).start_logits.detach().numpy()
    arrays = {name: tensor.numpy() for name, tensor in inputs.items()}
    for artifact in tiny_artifact, tiny_training_artifact:
        found = run_tensors(kiln, artifact, arrays, tmp_path, "--model_name_or_path", trained)
        np.testing.assert_allclose(found["start_logits"], expected, atol=1e-4 * abs(expected).max())


@pytest.mark.parametrize("name", ["linear", "cosine", "constant", "constant_with_warmup"])
def test_learning_rates_are_those_of_transformers(kiln, training_command, tmp_path, name):
    import torch
    import transformers

    flags = f"--lr_scheduler_type {name} --max_steps 10 --warmup_ratio 0.25 --logging_steps 1"
    kiln(*training_command, *flags.split(), "--save_strategy", "no", "--output_dir", tmp_path)
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1e-3)
    (factor,) = transformers.get_scheduler(name, optimizer, 3, 10).lr_lambdas
    expected = {step + 1: 1e-3 * factor(step) for step in range(10)}
    assert logged(tmp_path, "learning_rate") == pytest.approx(expected, rel=1e-12)
    assert checkpoint_steps(tmp_path) == []


def test_only_the_global_batch_and_the_seed_matter(kiln, training_command, tmp_path):
    def train(*flags):
        kiln(*training_command, *flags, "--output_dir", tmp_path, "--overwrite_output_dir")
        return weights(tmp_path)

    expected = train("-b", 12, "--threads", 1)
    assert train("-b", 4, "--gradient_accumulation_steps", 3, "--threads", 3) == expected
    assert train("-b", 12, "--eval_steps", 2) == expected
    assert train("-b", 12, "--seed", 1) != expected


@pytest.mark.parametrize("greater", [True, False])
def test_the_best_checkpoint_is_kept_and_loaded(kiln, training_command, tmp_path, greater):
    flags = "--eval_strategy epoch --save_strategy epoch --save_total_limit 1"
    flags += f" --num_train_epochs 8 --load_best_model_at_end --greater_is_better {greater}"
    kiln(*training_command, *flags.split(), "--output_dir", tmp_path)
    scores = logged(tmp_path, "eval_f1")
    best = (max if greater else min)(scores, key=scores.get)
    assert len(scores) == 8 and (greater or best != 64)
    assert checkpoint_steps(tmp_path) == sorted({best, 64})
    assert weights(tmp_path) == weights(tmp_path / f"checkpoint-{best}")
    assert read_json(tmp_path / "eval_results.json")["eval_f1"] == scores[best]
    assert read_json(tmp_path / "trainer_state.json")["best_global_step"] == best


def test_steps_on_tensors_begin_with_the_reported_gradient(kiln, tiny_training_artifact, tmp_path):
    inputs = {"input_ids": np.arange(5, 41).reshape(3, 12)}
    inputs |= {"start_positions": np.array([1, 4, 7]), "end_positions": np.array([2, 4, 11])}
    outputs = run_tensors(kiln, tiny_training_artifact, inputs, tmp_path, "--seed", 5)
    other = run_tensors(kiln, tiny_training_artifact, inputs, tmp_path)
    assert other["loss"] != outputs["loss"]
    assert np.array_equal(other["start_logits"], outputs["start_logits"])

    directory = tmp_path / "out"
    flags = ["--do_train", "--max_steps", 6, "--logging_steps", 1, "--learning_rate", 1e-3]
    after = run_tensors(
        kiln,
        tiny_training_artifact,
        inputs,
        tmp_path,
        *flags,
        "--seed",
        5,
        "--output_dir",
        directory,
    )
    gradients = {k.removeprefix("grad."): v for k, v in outputs.items() if k.startswith("grad.")}
    assert gradients.keys() == load_file(directory / "model.safetensors").keys()
    norm = np.linalg.norm(np.concatenate([g.ravel() for g in gradients.values()]).astype(float))
    assert logged(directory, "loss")[1] == outputs["loss"] > after["loss"]
    assert logged(directory, "grad_norm")[1] == pytest.approx(norm, rel=1e-5)


def test_the_four_commands(kiln, tiny_bert, tmp_path):
    import transformers

    transformers.AutoModel.from_pretrained(tiny_bert).save_pretrained(tmp_path / "M")
    transformers.AutoTokenizer.from_pretrained(tiny_bert).save_pretrained(tmp_path / "M")
    (tmp_path / "DATA").mkdir()
    for name, count in [("train", 330), ("dev", 20)]:
        paragraphs = []
        for row in labelled_questions(count):
            row["answers"] = [{key: values[0] for key, values in row["answers"].items()}]
            paragraphs.append({"context": row.pop("context"), "qas": [row]})
        squad = {"data": [{"paragraphs": paragraphs}]}
        (tmp_path / f"DATA/{name}-v1.1.json").write_text(json.dumps(squad))

    common = """--tokenizer_name M --do_eval --do_lower_case --data_dir DATA --max_seq_length 384
        --per_device_eval_batch_size 32 -b 32 --overwrite_output_dir --seed 1206287
        --task_name squad --module_name squad --cache_dir OUT/cache"""
    decisions = "--mac-human-decision human_decisions/compiler_configs/faster_compile.json --mac-v2"
    for command in [
        f"""compile {common} --model_name_or_path M --per_device_train_batch_size 32
            --output_dir=OUT/c1 {decisions} --pef hook --output-folder=OUT""",
        f"""run {common} --model_name_or_path M -p OUT/hook/hook.pef --do_train
            --per_device_train_batch_size 32 --learning_rate 3e-05 --eval_steps 1000
            --num_train_epochs 0.2 --output_dir=OUT/trained""",
        f"""compile --inference {common} --model_name_or_path M --output_dir=OUT/c2 {decisions}
            --pef hook_inf --output-folder=OUT""",
        f"""run --inference {common} --model_name_or_path OUT/trained -p OUT/hook_inf/hook_inf.pef
            --learning_rate 3e-05 --eval_steps 6000 --per_device_train_batch_size 32
            --output_dir=OUT/eval""",
    ]:
        messages = kiln(*command.split(), cwd=tmp_path).stderr
    assert "newly initialized" not in messages
    trained, evaluated = tmp_path / "OUT/trained", tmp_path / "OUT/eval"
    assert checkpoint_steps(trained) == [3]
    assert read_json(trained / "config.json")["architectures"] == ["BertForQuestionAnswering"]
    predictions = read_json(trained / "eval_predictions.json")
    assert len(predictions) == 20 and read_json(evaluated / "eval_predictions.json") == predictions
