"""Runs `kiln` on an imaginary GPU: the stand-in libraries of test/cuda, and the PTX interpreter."""

import json
from pathlib import Path

import pytest


class StandIns:
    """One imaginary machine. Pass `env` to `kiln`, then ask what ran.

    The settings are the KILN_STANDIN_ variables of docs/gpu-checks.md, in lower case. `sm`,
    `devices`, `memory` and `driver` describe the machine. `algorithms`, `heuristic` and
    `bias_columns` make cuBLASLt refuse matmuls. `synchronize_at`, `fault_at`, `fault_file` and
    `network_fault_at` inject a failure. Skips the test if Kiln was built without the CUDA toolkit.
    """

    def __init__(self, kiln, log, **settings):
        self.directory = kiln.path.parent.parent / "test/cuda/lib"
        if not (self.directory / "libcuda.so.1").exists():
            pytest.skip("the stand-in libraries need the CUDA toolkit")
        self.log = Path(log)
        self.log.write_text("")
        self.env = {"LD_LIBRARY_PATH": self.directory, "KILN_STANDIN_LOG": self.log}
        self.env |= {f"KILN_STANDIN_{name.upper()}": value for name, value in settings.items()}

    def events(self, kind):
        """What ran, in order. Each has its `device`, and by `kind`:

        kernel: `name`, `grid`, and the warps' counts of `instructions`, `mma` and `async_copies`.
        matmul: `shape` (rows, columns, depth) and `type`. collective: `name`, `count` and `bytes`.
        graph: `nodes`. capture, heuristic, and a communicator's destroy and abort: nothing more.
        """
        events = map(json.loads, self.log.read_text().splitlines())
        return [event for event in events if event["kind"] == kind]
