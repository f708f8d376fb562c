"""Small training sets, and runs of `kiln run --do_train` on them."""

import json
import random

from harness.checkpoints import WORDS


def labelled_questions(count, seed=0):
    """Flat rows that a tiny model can learn: the answer is the context's only digit."""
    draw = random.Random(seed)
    rows = []
    for index in range(count):
        before, after = (" ".join(draw.choices(WORDS, k=draw.randint(1, 12))) for _ in range(2))
        answer = str(draw.randrange(10))
        rows.append(
            {
                "id": f"q{index}",
                "question": " ".join(draw.choices(WORDS, k=draw.randint(1, 4))),
                "context": f"{before} {answer} {after}",
                "answers": {"text": [answer], "answer_start": [len(before) + 1]},
            }
        )
    return rows


def read_json(path):
    return json.loads(path.read_text())


def logged(directory, key):
    """The values of `key` in a directory's log history, by step."""
    history = read_json(directory / "trainer_state.json")["log_history"]
    return {entry["step"]: entry[key] for entry in history if key in entry}


def weights(directory):
    return (directory / "model.safetensors").read_bytes()


def checkpoint_steps(directory):
    return sorted(int(path.name.partition("-")[2]) for path in directory.glob("checkpoint-*"))
