"""Runs `kiln`, and keeps the artifacts that it compiles."""

import hashlib
import json
import os
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[3]
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
DISTILBERT = "distilbert/distilbert-base-cased-distilled-squad"
ROBERTA = "FacebookAI/roberta-base"


class Kiln:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.path = Path(os.environ.get("KILN_BIN", ROOT / "build/bin")) / "kiln"

    def __call__(self, flags: str) -> str:
        command = [str(self.path), *flags.split()]
        return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout

    def compile(self, flags: str) -> Path:
        artifact = self.directory / f"{hashlib.sha256(flags.encode()).hexdigest()[:12]}.pef"
        if not artifact.exists():
            self(f"compile {flags} -o {artifact}")
        return artifact

    def profile(self, artifact: Path, flags: str) -> dict[str, Any]:
        profile: dict[str, Any] = json.loads(self(f"profile {artifact} {flags} --json -"))
        return profile
