"""Leaves the files of a run that was killed."""

import contextlib
import json
import subprocess
import time


def kill_after(kiln, command, rows, is_written):
    """Sends `rows` to `command` through an open pipe, and kills it once `is_written()`."""
    words = list(map(str, [kiln.path, *command, "--input", "-"]))
    with subprocess.Popen(words, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdin.write("".join(json.dumps(row) + "\n" for row in rows).encode())
        process.stdin.flush()
        while process.poll() is None:
            with contextlib.suppress(FileNotFoundError):
                if is_written():
                    process.kill()
                    return
            time.sleep(0.01)
    raise AssertionError(f"{words} ended with {process.returncode}")
