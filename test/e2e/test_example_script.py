"""examples/four_commands.sh, on a tiny model."""

import json
import os
import subprocess

from harness.answers import write_lines
from harness.corpus import located_questions


def test_the_script_trains_and_evaluates(kiln, repository, tiny_bert, tmp_path):
    for name in ("train-v1.1.json", "dev-v1.1.json"):
        write_lines(tmp_path / name, located_questions(40))
    out = tmp_path / "the output"
    flags = ["--max_steps", "3", "--max_eval_samples", "16", "--learning_rate", "1e-2"]
    script = [repository / "examples/four_commands.sh", tiny_bert, tmp_path, *flags]
    settings = {"KILN": str(kiln.path), "OUT": str(out)}
    subprocess.run(script, env=os.environ | settings, cwd=tmp_path, check=True)

    def read(name):
        return json.loads((out / name).read_text())

    assert read("trained/trainer_state.json")["global_step"] == 3
    assert read("eval/eval_results.json")["eval_samples"] == 16
    assert read("eval/eval_predictions.json") == read("trained/eval_predictions.json")
