"""`tools/bench` refuses a precision that it cannot follow. Nothing here is timed."""

import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("workload", "precision", "message"),
    [
        ("gpu", "fp32", "the workload 'gpu' runs alone, in bf16"),
        ("gpu", "int8", "the workload 'gpu' runs alone, in bf16"),
        ("start", "int8", "none of these workloads runs in int8: start"),
    ],
)
def test_a_precision_that_no_workload_has_is_refused(
    kiln, repository, tmp_path, workload, precision, message
):
    result = subprocess.run(
        [repository / "tools/bench", "--precision", precision, workload],
        cwd=tmp_path,
        env=os.environ | {"KILN_BIN": str(kiln.path.parent), "KILN_VENV": sys.prefix},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2
    assert message in result.stderr
