"""What one run of `kiln` takes from the machine."""

import subprocess
import sys

# A child's peak counts the memory of the process that started it, so a small one must.
MEASURE = """
import resource, subprocess, sys
# Without a cap, a reader that ignores a limit would take the machine down, and not just fail.
resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (1800, 1800))
status = subprocess.call(sys.argv[1:], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
use = resource.getrusage(resource.RUSAGE_CHILDREN)
print(status, use.ru_maxrss * 1024, use.ru_utime + use.ru_stime)
"""


def measure(kiln, *arguments, cwd=None):
    """The exit status, the peak bytes, the seconds of processor time, and standard error."""
    command = [sys.executable, "-S", "-c", MEASURE, kiln.path, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, cwd=cwd)
    return *map(float, process.stdout.split()), process.stderr
