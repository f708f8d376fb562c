#!python
"""The wheel's commands: becomes the program of the same name in the package's directory.

Only Python knows where pip has put the package. It is not imported, which would load NumPy.
"""

import importlib.util
import os
import signal
import sys
from pathlib import Path

package = importlib.util.find_spec("kiln")
if package is None or package.origin is None:
    sys.exit(f"kiln: error: '{sys.executable}' cannot find the package kiln; install it again")
program = Path(package.origin).parent / "bin" / Path(__file__).resolve().name
# Python ignores these signals, and the program would inherit that.
for number in signal.SIGPIPE, signal.SIGXFSZ:
    signal.signal(number, signal.SIG_DFL)
try:
    os.execv(program, [program, *sys.argv[1:]])
except OSError as error:
    sys.exit(f"kiln: error: cannot execute '{program}': {error.strerror}; install the wheel again")
