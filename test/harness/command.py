"""Runs `kiln` as a user would, and holds every run to the rules for statuses and messages."""

import json
import os
import shlex
import subprocess
from pathlib import Path

# Far above any honest run; it only turns a hang into a failure.
TIMEOUT_SECONDS = 3600


class Kiln:
    """A `kiln` binary. Arguments may be paths or numbers."""

    def __init__(self, path):
        self.path = Path(path)

    def __call__(self, *arguments, status=0, input="", env=None, cwd=None):
        """Returns the finished process, which must have exited with `status` (None: any).

        `input` is text or bytes. `env` is added to the environment, and None removes a variable.
        """
        command = [str(self.path), *map(str, arguments)]
        environment = {k: str(v) for k, v in {**os.environ, **(env or {})}.items() if v is not None}
        process = subprocess.run(
            command,
            input=input.encode() if isinstance(input, str) else input,
            capture_output=True,
            env=environment,
            cwd=cwd,
            timeout=TIMEOUT_SECONDS,
        )
        process.stdout = process.stdout.decode()
        process.stderr = process.stderr.decode(errors="replace")
        report = f"{shlex.join(command)}\nexited with {process.returncode}:\n{process.stderr}"
        assert process.returncode >= 0, report
        assert status is None or process.returncode == status, report
        return process

    def fails(self, *arguments, saying=(), status=2, **options):
        """Runs a command that must give an error holding `saying`: one string, or several."""
        process = self(*arguments, status=status, **options)
        _, found, message = process.stderr.partition("kiln: error: ")
        assert found, process.stderr
        for words in [saying] if isinstance(saying, str) else saying:
            assert str(words) in message
        return process

    def compile(self, checkpoint, artifact, *flags, **options):
        """Compiles `checkpoint` for inference and returns the path `artifact`."""
        model = ("--model_name_or_path", checkpoint)
        self("compile", "--inference", *model, "-o", artifact, *flags, **options)
        return artifact

    def answer(self, artifact, requests, *flags, **options):
        """Sends dictionaries through `run --input -` and returns those that come back."""
        lines = "".join(json.dumps(request) + "\n" for request in requests)
        process = self("run", "-p", artifact, "--input", "-", *flags, input=lines, **options)
        return [json.loads(line) for line in process.stdout.split("\n") if line]

    def logits(self, artifact, path, *flags, **options):
        """A classifier's logits for each row of a file."""
        lines = self("run", "-p", artifact, "--input", path, *flags, **options).stdout
        return [json.loads(line)["logits"] for line in lines.splitlines()]

    def logits_of(self, artifact, texts):
        """The same for texts or pairs, sent as JSON Lines."""
        pairs = [[text] if isinstance(text, str) else text for text in texts]
        rows = [dict(zip(["text", "text_pair"], pair, strict=False)) for pair in pairs]
        return [answer["logits"] for answer in self.answer(artifact, rows)]
