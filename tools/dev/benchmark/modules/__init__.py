"""The processes of the workloads in which Kiln starts from a PyTorch module."""

import json
import os
import sys
from collections.abc import Callable
from contextlib import closing
from typing import Any

from benchmark import machine
from benchmark.bench import Bench
from benchmark.server import Server


def start(bench: Bench, name: str, *arguments: object) -> "closing[Server]":
    """Starts the module `name` of this package, with the built `kiln` package on its path."""
    paths = [bench.programs.parent / "python", os.environ.get("PYTHONPATH", "")]
    variables = [f"PYTHONPATH={os.pathsep.join(map(str, paths))}"]
    variables += [f"KILN_CACHE={bench.scratch / 'cache'}", f"OMP_NUM_THREADS={machine.cores()}"]
    return closing(
        Server(["env", *variables, sys.executable, "-m", f"{__name__}.{name}", *arguments])
    )


def ask(server: Server, method: str, **arguments: object) -> Any:
    with server.running():
        return server.ask({"method": method, "arguments": arguments})[0]


def serve(make: Callable[..., object]) -> None:
    """Answers `ask` with the methods of `make(*the command line's arguments)`."""
    # What the libraries print must not be mistaken for a reply.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    worker = make(*sys.argv[1:])
    for line in sys.stdin:
        job = json.loads(line)
        reply = getattr(worker, job["method"])(**job["arguments"])
        print(json.dumps(reply), file=replies, flush=True)
