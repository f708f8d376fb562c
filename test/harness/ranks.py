"""Jobs of several ranks, and the processes that they are made of."""

import contextlib
import re
import subprocess
import time
from pathlib import Path

MPIRUN = ("mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "plm_rsh_agent", "false")
# What a fault may take to end a whole job.
PATIENCE_SECONDS = 30


def start(*command):
    """The small pipe keeps the job from running far ahead of the messages that were read."""
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "pipesize": 4096}
    return subprocess.Popen(list(map(str, command)), text=True, stdin=subprocess.DEVNULL, **pipes)


def read_until(process, words):
    return any(words in line for line in process.stderr)


def processes_naming(path):
    """The environment of each live process that has `path` in its arguments, by process id."""
    found = {}
    for directory in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if str(path).encode() in (directory / "cmdline").read_bytes():
                found[int(directory.name)] = (directory / "environ").read_bytes().split(b"\0")
    return found


def process_of_rank(rank, path):
    marks = {f"{name}={rank}".encode() for name in ("OMPI_COMM_WORLD_RANK", "PMI_RANK")}
    (process,) = [p for p, settings in processes_naming(path).items() if marks & set(settings)]
    return process


def status_field(process, name):
    return re.search(rf"^{name}:\s*(\w+)", Path(f"/proc/{process}/status").read_text(), re.M)[1]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def await_exits(path, but=()):
    """Returns once no other process that names `path` is left."""
    wait_until(lambda: processes_naming(path).keys() <= set(but))


def finish(process, path):
    """The rest of a job's messages, once all its processes are gone."""
    messages = process.communicate(timeout=PATIENCE_SECONDS)[1]
    await_exits(path)
    return messages
