"""`kiln` for one back end, so that a test need not know which it has."""

import os

from harness.command import Kiln
from harness.standins import StandIns

# A token budget that the tests' batches overflow, and that keeps the interpreter's memory small.
DECISIONS = '{"version": 1, "compiler": {"token_budget": 256}}'


class Backend(Kiln):
    """Compiles for the CPU, or with `sm` for a GPU, and then runs the PTX under the interpreter.

    With KILN_TEST_GPU=1 it runs on this machine's GPU instead. `gpu`, the stand-ins, is then None.
    """

    def __init__(self, kiln, scratch, sm=None, flags=()):
        super().__init__(kiln.path)
        simulates = sm and os.environ.get("KILN_TEST_GPU") != "1"
        self.gpu = StandIns(kiln, scratch / "events", sm=sm) if simulates else None
        (scratch / "budget.json").write_text(DECISIONS)
        target = ("--target", f"cuda:sm_{sm}") if sm else ()
        self.flags = (*target, "--decisions", scratch / "budget.json", *flags)

    def __call__(self, command, *arguments, **options):
        if command == "compile":
            # With no GPU in sight, which making the weights must not need.
            return super().__call__(command, *self.flags, *arguments, **options)
        return super().__call__(command, *arguments, env=self.gpu and self.gpu.env, **options)
