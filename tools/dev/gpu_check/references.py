"""Writes each parity case's model, inputs and expected results into a bundle.

The models and their references are those of the test suites. PyTorch computes them in fp64. Where
it cannot, as with dropout's masks, they come from Kiln on the CPU, which test/parity checks.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import heads
import losses
import numpy as np
import torch
from safetensors.numpy import save_file

from gpu_check import comparison, parity
from gpu_check.bundle import Bundle
from gpu_check.cases import Parity
from gpu_check.compiling import Compiler
from gpu_check.workloads import Arrays
from harness import architectures, checkpoints, fine_tuning, signals

DROPOUT = 0.1
TEXTS = ["who wrote the first program", "ada wrote it " * 30, "a"]


def text_model(case: Parity, scratch: Path) -> tuple[Arrays, Arrays, Any]:
    """Saves the model in `scratch`. Returns its inputs, its outputs and the model."""
    sizes = {"layers": 2 if case.family in heads.WINDOWED else 1, "inner": 40}
    if case.family in heads.DECODERS:
        sizes |= {"hidden": 48, "head_dim": case.head_size}
    else:
        sizes |= {"hidden": 2 * case.head_size, "heads": 2}
    # RoBERTa's positions start after the padding id.
    sizes["max_position_embeddings"] = heads.LENGTH + 4
    dropout = DROPOUT * (case.mode == "dropout")
    subject = heads.Subject(
        None, case.family, case.head, scratch, dropout, **sizes, **case.settings
    )
    inputs = subject.inputs()
    outputs = subject.expected_outputs(inputs)
    labels = subject.labels(inputs["attention_mask"]) if case.trains else {}
    return inputs | labels, outputs, subject.model


def signal_model(case: Parity, directory: Path) -> tuple[Arrays, Arrays]:
    """Saves a model of images or audio. Returns its inputs and its outputs."""
    random, hidden = np.random.default_rng(0), 2 * case.head_size
    inputs: Arrays
    if case.family == "wav2vec2":
        model = signals.save_wav2vec2(directory, hidden_size=hidden)[0]
        inputs = {"input_values": random.standard_normal((2, 1777), np.float32)}
    elif case.family == "whisper":
        model = signals.save_whisper(directory, d_model=hidden)[0]
        inputs = {
            "input_features": random.standard_normal((3, 17, 200), np.float32),
            "decoder_input_ids": random.integers(256, size=(3, 3)),
        }
    else:
        prefix = {"vit": "ViT", "deit": "DeiT"}[case.family]
        model = signals.save_vit(directory, f"{prefix}ForImageClassification", hidden_size=hidden)
        inputs = {"pixel_values": random.standard_normal((7, 3, 21, 28), np.float32)}
    doubles = {n: t.astype(np.float64) if t.dtype == np.float32 else t for n, t in inputs.items()}
    outputs = {"logits": signals.run_torch(model.double(), doubles).logits.numpy()}
    return inputs | ({"labels": random.integers(5, size=7)} if case.trains else {}), outputs


def imported_model(case: Parity, program: Path) -> tuple[Arrays, Arrays]:
    """Exports a model that has no front end. Returns its inputs and its outputs."""
    from kiln import exporting

    model = architectures.tiny_model(case.family)
    inputs = architectures.random_inputs(model, [70, 9, 33])
    exporting.export(model, inputs, program)
    doubles = {n: t.double() if t.is_floating_point() else t for n, t in inputs.items()}
    with torch.no_grad(), exporting.plain_execution(model.double()):
        outputs = exporting.take_tensors(model(**doubles))[1]
    if "attention_mask" in inputs:
        outputs = {n: t * inputs["attention_mask"][..., None] for n, t in outputs.items()}
    return {n: t.numpy() for n, t in inputs.items()}, {n: t.numpy() for n, t in outputs.items()}


def write_rows(directory: Path, rows: list[dict[str, Any]]) -> None:
    (directory / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def answering_model(case: Parity, model: Path, directory: Path) -> list[dict[str, Any]]:
    """Saves the model. Returns rows for it, whose files go into `directory`."""
    if case.family == "whisper":
        signals.save_whisper(model)
        signals.edit_json(model / "generation_config.json", max_new_tokens=6, num_beams=3)
        signals.write_sound(directory / "clip.wav", signals.sound(1), subtype="FLOAT")
        return [{"audio": "clip.wav"}]
    if case.family == "vit":
        signals.save_vit(model, "ViTModel")
        signals.random_image(57, 40).save(directory / "image.png")
        return [{"image": "image.png"}]
    sizes = {"hidden": 2 * case.head_size, "heads": 2, "layers": 1, "inner": 40}
    if case.head == "zero-shot-classification":
        settings = {
            "task": "text-classification",
            "id2label": {0: "contradiction", 1: "entailment"},
        }
        rows = [{"text": text, "candidate_labels": ["engine", "ada", "first"]} for text in TEXTS]
    else:
        settings = {"task": case.head}
        rows = [{"text": f"{text} [MASK]"} for text in TEXTS]
    checkpoints.save_checkpoint(checkpoints.random_model(**sizes, **settings), model)
    return rows


def write_training_rows(case: Parity, bundle: Bundle, compiler: Compiler) -> None:
    """Saves a model, a training file, and the steps that the CPU takes on them."""
    directory, model = bundle.root / case.name, bundle.scratch / "model"
    classifies = case.head == "text-classification"
    sizes = {"hidden": 2 * case.head_size, "heads": 2, "layers": 1, "inner": 40, "num_labels": 3}
    checkpoints.save_checkpoint(checkpoints.random_model(**sizes, task=case.head), model)
    write_rows(
        directory, fine_tuning.labelled_texts() if classifies else fine_tuning.text_tuples(16)
    )
    flags = ["--model_name_or_path", model, "--task_name", case.head, *case.flags]
    compiler.run([*flags, "-O1"], bundle.scratch / "cpu.pef")
    steps = parity.train_on_rows(bundle, directory, bundle.scratch / "cpu.pef")
    (directory / "steps.json").write_text(json.dumps(steps))
    compiler.start([*flags, "--precision", case.precision], directory / "model.pef")


def write_case(case: Parity, bundle: Bundle, compiler: Compiler) -> None:
    """`bundle.scratch` must be this case's own, and must last until the compiler has finished."""
    directory, model = bundle.root / case.name, bundle.scratch / "model"
    directory.mkdir(parents=True)
    model.mkdir()
    if case.mode == "rows":
        write_training_rows(case, bundle, compiler)
        return
    flags: list[object] = ["--model_name_or_path", model, *([] if case.trains else ["--inference"])]

    def compile_for_cpu() -> Path:
        compiler.run([*flags, "-O1"], bundle.scratch / "cpu.pef")
        return bundle.scratch / "cpu.pef"

    torch_model = None
    if case.mode == "answers":
        flags += ["--task_name", case.head]
        write_rows(directory, answering_model(case, model, directory))
        answers = parity.answer(bundle, directory, compile_for_cpu())
        (directory / "answers.json").write_text(json.dumps(answers))
    else:
        if case.mode == "imported":
            flags = ["--inference", "--exported_program", model / "model.pt2"]
            inputs, expected = imported_model(case, model / "model.pt2")
        elif case.family in heads.FAMILIES:
            flags += ["--max_seq_length", heads.LENGTH]
            inputs, expected, torch_model = text_model(case, bundle.scratch)
        else:
            flags += ["--max_seq_length", 100] if case.family == "wav2vec2" else []
            inputs, expected = signal_model(case, model)
        given = directory / "inputs.safetensors"
        save_file({name: np.ascontiguousarray(tensor) for name, tensor in inputs.items()}, given)
        if case.trains:
            shutil.copytree(model, directory / "checkpoint")
            if torch_model and case.mode == "train":
                loss, gradients = losses.torch_gradients(torch_model, inputs)
                expected |= {"loss": np.array(loss)} | {
                    f"grad.{n}": g for n, g in gradients.items()
                }
                steps = losses.torch_steps(torch_model, inputs)[0][: parity.STEPS].tolist()
            else:
                run = ["-p", compile_for_cpu(), "--input_tensors", given]
                expected = bundle.outputs(*run) | expected
                steps = parity.take_steps(bundle, parity.STEPS, *run, *losses.STEP_FLAGS)
            training = {"flags": losses.STEP_FLAGS, "steps": steps}
            (directory / "steps.json").write_text(json.dumps(training))
        save_file(comparison.sketch_all(expected), directory / "expected.safetensors")

    code = ["--precision", case.precision, *case.flags, *(["--no-weights"] if case.trains else [])]
    compiler.start([*flags, *code], directory / "model.pef")
