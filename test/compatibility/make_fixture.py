"""Writes the files that a user of this release might keep, for test_released_formats.py.

Run it once for each new format version N, on an x86-64 CPU with AVX2. It writes two archives, and
never replaces one that exists:

    formatN.tar.gz         A BERT for question answering: artifacts, checkpoints and decisions.
    formatN-models.tar.xz  A directory for each other kind of model. It holds `model.pef`, inputs,
                           `commands.json` with the arguments of each `kiln run`, and in `expected/`
                           what those commands wrote.
"""

import argparse
import contextlib
import gzip
import io
import json
import lzma
import os
import random
import shutil
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import transformers
from PIL import Image
from safetensors.numpy import load_file, save_file

from harness.checkpoints import VOCABULARY, WORDS, random_model, save_checkpoint
from harness.command import Kiln
from harness.signals import RATE, save_vit, save_wav2vec2, save_whisper, sound

HERE = Path(__file__).resolve().parent
# Random weights do not compress, so the models are as narrow as two attention heads allow.
WIDTH, HEADS, INNER, LENGTH = 8, 2, 16, 32
SIZES = {
    "hidden_size": WIDTH,
    "num_attention_heads": HEADS,
    "intermediate_size": INNER,
    "num_hidden_layers": 1,
}
TEXTS = ["who wrote the first program", "ada wrote it in 1843, for an engine", "when"]

ROWS = ["--input", "rows.jsonl", "--output", "out/answers.jsonl"]
TENSORS = ["--input_tensors", "inputs.safetensors", "--output_tensors", "out/outputs.safetensors"]
INFERENCE = {"rows": ROWS, "tensors": TENSORS}


def write_lines(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_decisions(compiler, rules=()):
    decisions = {"version": 1, "compiler": compiler, "rules": list(rules)}
    Path("decisions.json").write_text(json.dumps(decisions, indent=2) + "\n")
    return "--decisions", "decisions.json"


def write_question_answering(kiln):
    shutil.copytree(HERE.parent.parent / "examples/tiny-bert", "config")
    rule = {"match": "**.intermediate", "layout": "row_major", "tile": {"rows": 12}}
    decisions = write_decisions({"opt_level": 1, "token_budget": 64}, [rule])
    questions = [
        {"id": year, "question": "When?", "context": f"Ada wrote it in {year}."}
        | {"answers": {"text": [year], "answer_start": [16]}}
        for year in map(str, range(1840, 1846))
    ]
    write_lines("questions.jsonl", questions)

    flags = ("--task_name", "squad", "--max_seq_length", LENGTH, "--target", "generic", *decisions)
    overrides = ",".join(f"{key}={size}" for key, size in SIZES.items())
    config = ("--config_name", "config", "--config_overrides", overrides)
    kiln("compile", *config, *flags, "-o", "training.pef")
    kiln(
        *("run", "-p", "training.pef", "--do_train", "--train_file", "questions.jsonl"),
        *("--doc_stride", 8, "-b", 2, "--max_steps", 4, "--save_steps", 2),
        *("--learning_rate", 0.01, "--output_dir", "trained"),
    )
    kiln.compile("trained", "inference.pef", *flags)
    kiln(
        *("run", "-p", "inference.pef", "--input", "questions.jsonl", "--doc_stride", 8),
        *("--output", "answers.jsonl"),
    )
    shutil.rmtree("config")
    shutil.rmtree("trained/checkpoint-4")


def save_text_model(family, task, directory="source", **settings):
    settings["max_position_embeddings"] = LENGTH + 2
    model = random_model(family, WIDTH, HEADS, layers=1, inner=INNER, task=task, **settings)
    # Rows that no token selects are zero, so that they stay equal in training and compress.
    for parameter in model.parameters():
        if len(parameter) == model.config.vocab_size:
            parameter.data[len(VOCABULARY) :] = 0
    save_checkpoint(model, Path(directory))


def write_text_inputs(labels=None):
    """`labels` takes the ids and returns the labels of a training batch."""
    mask = np.arange(7) < np.array([[7], [4]])
    ids = np.random.default_rng(0).integers(5, 100, mask.shape)
    tensors = {"input_ids": ids, "attention_mask": mask.astype(np.int64)}
    if labels:
        tensors["labels"] = labels(np.where(mask, ids, -100))
    else:
        write_lines("rows.jsonl", [{"text": text} for text in TEXTS])
    save_file(tensors, "inputs.safetensors")


def write_corpus(lines):
    generator = random.Random(0)
    texts = (" ".join(generator.choices(WORDS, k=14)) + "\n" for _ in range(lines))
    Path("corpus.txt").write_text("".join(texts))
    return "--train_file", "corpus.txt"


def write_audio(*durations):
    for index, seconds in enumerate(durations):
        soundfile.write(f"{index}.wav", sound(seconds, seed=index), RATE)
    write_lines("rows.jsonl", [{"audio": f"{index}.wav"} for index in range(len(durations))])


def write_normal_input(name, shape, **others):
    values = np.random.default_rng(0).standard_normal(shape).round(1).astype(np.float32)
    save_file({name: values, **others}, "inputs.safetensors")


def compile_source(kiln, *flags, target="generic"):
    source = ("--model_name_or_path", "source", "--target", target)
    kiln("compile", *source, *flags, "-o", "model.pef")
    shutil.rmtree("source")


def train_to_checkpoint(kiln, *data):
    """Keeps the checkpoint of step 2 of 4, and returns the commands for a training artifact."""
    steps = ["--max_steps", 4, "--save_steps", 2, "--logging_steps", 1, "--learning_rate", 0.01]
    train = ["--do_train", *data, *steps, "--output_dir", "out"]
    kiln("run", "-p", "model.pef", *train)
    shutil.move("out/checkpoint-2", ".")
    shutil.rmtree("out")
    return {"resume": [*train, "--resume_from_checkpoint", "checkpoint-2"], "gradients": TENSORS}


# Each of these writes one model's files into the current directory, and returns its commands.


def masked_lm_training(kiln):
    """`window-loss` needs 4,096 classes, and a step's labelled rows fill more than one window.

    The runs take their batch size from the compile, but not its seed.
    """
    save_text_model("roberta", "fill-mask", vocab_size=4096)
    compile_source(kiln, "-b", 32, "--seed", 7)
    write_text_inputs(labels=lambda ids: ids)
    return train_to_checkpoint(kiln, *write_corpus(80), "--mlm_probability", 0.9)


def fp16_training(kiln):
    """A large head makes two steps overflow, which lowers the loss scale. fp16 needs F16C."""
    save_text_model("bert", "causal-lm", is_decoder=True)
    weights = load_file("source/model.safetensors")
    weights["cls.predictions.transform.LayerNorm.weight"] *= 5
    save_file(weights, "source/model.safetensors")
    compile_source(kiln, "--fp16", target="x86-64-v3")
    write_text_inputs(labels=lambda ids: ids)
    return train_to_checkpoint(kiln, *write_corpus(20), "-b", 1, "--block_size", 3)


def two_ranks(kiln):
    save_text_model("distilbert", "text-classification")
    compile_source(kiln, "--tensor-parallel", 2)
    write_text_inputs(labels=lambda _: np.array([1, 0]))
    write_lines("rows.jsonl", [{"text": text, "label": i % 2} for i, text in enumerate(TEXTS * 2)])
    return train_to_checkpoint(kiln, "--train_file", "rows.jsonl", "-b", 2)


def embedder(kiln):
    save_text_model("mpnet", "feature-extraction")
    compile_source(kiln, "--inference", "--normalize")
    write_text_inputs()
    return INFERENCE


def padded_token_classifier(kiln):
    """Another checkpoint is also bound to this artifact, which quantizes its weights to int8."""
    labels = {"id2label": {0: "O", 1: "B-PER", 2: "I-PER"}}
    save_text_model("bert", "token-classification", **labels)
    save_text_model("bert", "token-classification", "other", seed=1, **labels)
    compile_source(kiln, "--inference", "--precision", "int8", *write_decisions({"unpad": False}))
    write_text_inputs()
    return INFERENCE | {"bound": [*TENSORS, "--model_name_or_path", "other"]}


def vit(kiln):
    preprocessor = {"size": {"height": 4, "width": 6}, "do_center_crop": False}
    save_vit(Path("source"), processor=preprocessor, image_size=[4, 6], patch_size=2, **SIZES)
    compile_source(kiln, "--inference")
    pixels = np.random.default_rng(0).integers(256, size=(7, 9, 3), dtype=np.uint8)
    Image.fromarray(pixels).save("0.png")
    write_lines("rows.jsonl", [{"image": "0.png"}])
    write_normal_input("pixel_values", (2, 3, 4, 6))
    return INFERENCE


def wav2vec2(kiln):
    convolutions = {"conv_dim": [8, 8], "conv_kernel": [10, 3], "conv_stride": [5, 4]}
    save_wav2vec2(Path("source"), **SIZES, **convolutions)
    compile_source(kiln, "--inference", "--max_seq_length", LENGTH)
    write_audio(0.02, 0.03)
    write_normal_input("input_values", (2, 150))
    return INFERENCE


def whisper(kiln):
    """Two clips are decoded side by side, each with its own part of the key-value caches."""
    stack = {"layers": 1, "ffn_dim": INNER}
    sizes = {f"{side}_{key}": stack[key] for side in ("encoder", "decoder") for key in stack}
    save_whisper(Path("source"), d_model=WIDTH, num_mel_bins=4, **sizes)
    compile_source(kiln, "--inference", "-b", 2)
    write_audio(0.03, 0.05)
    write_normal_input("input_features", (1, 4, 200), decoder_input_ids=np.array([[257, 258, 9]]))
    return INFERENCE


MODELS = [
    masked_lm_training,
    fp16_training,
    two_ranks,
    embedder,
    padded_token_classifier,
    vit,
    wav2vec2,
    whisper,
]
# Of the files that a command writes, those that are compared.
RESULTS = {"answers.jsonl", "outputs.safetensors", "model.safetensors", "trainer_state.json"}


def write_models(kiln):
    for write_model in MODELS:
        Path(write_model.__name__).mkdir()
        with contextlib.chdir(write_model.__name__):
            commands = write_model(kiln)
            Path("commands.json").write_text(json.dumps(commands) + "\n")
            for name, arguments in commands.items():
                Path("out").mkdir()
                kiln("run", "-p", "model.pef", *arguments)
                Path("expected", name).mkdir(parents=True)
                for result in RESULTS & {path.name for path in Path("out").iterdir()}:
                    shutil.move(Path("out", result), Path("expected", name))
                shutil.rmtree("out")


def tar_of_current_directory():
    """Sorted, and without owners or times."""

    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    contents = io.BytesIO()
    with tarfile.open(fileobj=contents, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for path in sorted(Path().iterdir()):
            archive.add(path, filter=anonymous)
    return contents.getvalue()


def compress(contents, suffix):
    """Only xz's window is wide enough to find the code that the artifacts have in common."""
    if suffix == ".gz":
        return gzip.compress(contents, mtime=0)
    return lzma.compress(contents, preset=9 | lzma.PRESET_EXTREME)


def main():
    parser = argparse.ArgumentParser(prog="make-fixture", description=__doc__.splitlines()[0])
    parser.add_argument("version", type=int, help="the format version that $KILN_BIN writes")
    version = parser.parse_args().version
    kiln = Kiln(Path(os.environ["KILN_BIN"], "kiln").absolute())
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()

    for suffix, write in [(".tar.gz", write_question_answering), ("-models.tar.xz", write_models)]:
        archive = HERE / f"format{version}{suffix}"
        if archive.exists():
            print(f"Kept {archive.name}, which exists already.")
            continue
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            write(kiln)
            artifact = next(Path().rglob("*.pef"))
            written = json.loads(kiln("inspect", artifact, "--json").stdout)["format_version"]
            if written != version:
                parser.error(f"{kiln.path} writes format {written}, not {version}")
            archive.write_bytes(compress(tar_of_current_directory(), archive.suffix))
        print(f"Wrote {archive.name}: {archive.stat().st_size} bytes.")


if __name__ == "__main__":
    main()
