"""The Python package gives what the command line gives, bit for bit."""

import gc
import pickle
import shutil
import signal
import threading
import time
import tomllib

import numpy as np
import pytest
import safetensors.numpy

from harness.answers import random_questions
from harness.signals import run_tensors
from harness.training import weights

IDS = np.array([[2, 9, 40, 3, 77, 80, 3], [2, 30, 3, 50, 3, 0, 0]])
BATCH = {"input_ids": IDS, "attention_mask": (IDS > 0).astype(np.int64)}
LABELLED = BATCH | {"start_positions": np.array([4, 3]), "end_positions": np.array([5, 3])}


def assert_equal_tensors(found, expected):
    assert found.keys() == expected.keys()
    for name, tensor in expected.items():
        np.testing.assert_array_equal(found[name], tensor, strict=True)


@pytest.fixture(scope="module")
def model(package, tiny_artifact):
    return package.load(tiny_artifact)


def test_one_version(package, kiln, repository):
    declared = tomllib.loads((repository / "pyproject.toml").read_text())["project"]["version"]
    assert package.__version__ == declared == kiln("--version").stdout.split()[1]


def test_rows(package, model, kiln, tiny_artifact):
    rows = random_questions(20)
    assert model.answer(iter(rows), top_k=2) == kiln.answer(tiny_artifact, rows, "--top_k", 2)
    assert model.answer([rows[0], {"id": 7}])[1].keys() == {"id", "line", "error"}
    with pytest.raises(package.BadInputError, match="'question' is missing"):
        model.answer({"text": "Ada"})
    with pytest.raises(ValueError, match="'topk' is not an option"):
        model.answer(rows, topk=2)


def test_a_list_of_targets_gives_a_variant_for_each(package, kiln, tiny_bert):
    model = package.compile(tiny_bert, target=["x86-64-v3", "aarch64"])
    described = kiln("inspect", model.path).stdout
    assert "x86-64-v3" in described and "aarch64" in described


def test_tensors_of_any_library_and_layout(model, kiln, tiny_artifact):
    import torch

    expected = run_tensors(kiln, tiny_artifact, BATCH)
    forms = [np.asfortranarray, np.ndarray.tolist, torch.from_numpy, lambda a: a.astype(np.uint8)]
    for form in forms:
        assert_equal_tensors(model(**{name: form(t) for name, t in BATCH.items()}), expected)
    shared = torch.from_dlpack(model(**BATCH)["end_logits"])
    gc.collect()
    np.testing.assert_array_equal(shared, expected["end_logits"])
    with pytest.raises(TypeError, match="not real numbers"):
        model(input_ids=IDS * 1j)


def test_other_threads_run_during_a_call(model):
    """With the interpreter's switching all but off, only a released GIL lets this thread go on."""
    import sys

    states, interval = [], sys.getswitchinterval()
    call = model.native.answer, '[{"question": "a", "context": "b"}' + ", {}" * 20000 + "]", "{}"
    worker = threading.Thread(target=lambda: [call[0](*call[1:]), states.append("returned")])
    sys.setswitchinterval(1000)
    try:
        worker.start()
        states.append("meanwhile")
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert states == ["meanwhile", "returned"]


def test_steps_are_those_of_kiln_run(package, kiln, tiny_training_artifact, tmp_path):
    def trainer():
        model = package.load(tiny_training_artifact, seed=5)
        return package.Trainer(model, learning_rate=1e-3, weight_decay=0.1)

    first = trainer()
    expected = run_tensors(kiln, tiny_training_artifact, LABELLED, "--seed", 5)
    del expected["start_logits"], expected["end_logits"]
    assert_equal_tensors(first.gradients(LABELLED), expected)
    assert first.step(LABELLED).loss == pytest.approx(expected["loss"], rel=1e-6)
    with pytest.raises(package.BadInputError, match="not negative"):
        first.step(LABELLED, learning_rate=-1)
    checkpoint = first.save_checkpoint(tmp_path)
    assert checkpoint == tmp_path / "checkpoint-1"

    second = trainer()
    assert second.resume(checkpoint) == 1
    assert [second.step(LABELLED).number for _ in range(2)] == [2, 3]
    second.save_model(tmp_path / "python")
    safetensors.numpy.save_file(LABELLED, tmp_path / "batch")
    run = ("run", "-p", tiny_training_artifact, "--do_train", "--input_tensors", tmp_path / "batch")
    adam = ("--learning_rate", 1e-3, "--lr_scheduler_type", "constant", "--weight_decay", 0.1)
    kiln(*run, *adam, "--seed", 5, "--max_steps", 3, "--output_dir", tmp_path / "run")
    assert weights(tmp_path / "python") == weights(tmp_path / "run")


def test_a_model_in_memory_is_compiled_once(package, model, tiny_bert):
    import transformers

    original = transformers.AutoModelForQuestionAnswering.from_pretrained(tiny_bert)
    compiled = package.compile(original)
    rows = random_questions(3)
    assert compiled.answer(rows) == model.answer(rows)
    made = compiled.path.stat()
    assert package.compile(original).path.stat().st_mtime_ns == made.st_mtime_ns


def test_errors(package, model, tiny_bert, tmp_path):
    with pytest.raises(package.BadInputError, match="did you mean --precision"):
        package.compile(tiny_bert, tmp_path / "a.pef", precison="bf16")
    with pytest.raises(package.BadInputError, match="cannot open artifact"):
        package.load(tmp_path / "a.pef")
    with pytest.raises(package.BadInputError, match="training=True"):
        package.Trainer(model)


def test_a_nan_or_a_lone_surrogate_fails_its_row_alone(model):
    good = {"question": "Who?", "context": "Ada."}
    rows = [good | {"context": float("nan")}, good | {"question": "\ud800"}, good]
    first, second, third = model.answer(rows)
    assert (first["line"], second["line"], third) == (1, 2, model.answer(good))


def test_an_interrupt_ends_a_long_call_and_drops_its_rows(package, tiny_artifact):
    def interrupt(*_):
        raise KeyboardInterrupt

    rows, model = [{"question": "Who?", "context": "a " * 5000}], package.load(tiny_artifact)
    started = time.process_time()
    expected = model.answer(rows)
    one_row = time.process_time() - started
    earlier = signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        with pytest.raises(KeyboardInterrupt):
            model.answer(rows * 1000)
    finally:
        signal.signal(signal.SIGALRM, earlier)
    assert model.answer(rows) == expected
    # Processor time counts the rows that were run, however busy the machine is.
    assert time.process_time() - started < 300 * one_row


def test_a_model_can_be_pickled(package, tiny_artifact, tiny_training_artifact, tmp_path):
    rows, path = random_questions(3), shutil.copy(tiny_artifact, tmp_path / "a.pef")
    model = package.load(path, max_seq_length=48)
    expected, pickled = model.answer(rows), pickle.dumps(model)
    assert pickle.loads(pickled).answer(rows) == expected
    pipeline = package.pipeline("question-answering", model)
    asked = {"question": "Who?", "context": "Ada wrote it."}
    assert pickle.loads(pickle.dumps(pipeline))(**asked) == pipeline(**asked)

    shutil.copyfile(tiny_training_artifact, path)
    assert model.answer(rows) == expected
    with pytest.raises(package.BadInputError, match="no longer the artifact"):
        pickle.loads(pickled)
    trainer = package.Trainer(package.load(path))
    trainer.step(LABELLED)
    with pytest.raises(pickle.PicklingError, match="lose the training"):
        pickle.dumps(trainer.model)
