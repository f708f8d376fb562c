"""Builds the bundle of tools/gpu-check, unpacks it, and runs it on the stand-in CUDA libraries."""

import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from harness.standins import StandIns


@pytest.mark.full
@pytest.mark.parametrize(("flags", "passes"), [(["--brief"], 5), ([], 15)])
def test_the_script_runs_to_its_end(kiln, repository, tmp_path, flags, passes):
    gpu = StandIns(kiln, tmp_path / "log")
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    env |= {"KILN_BIN": kiln.path.parent, "PATH": f"{Path(sys.executable).parent}:{env['PATH']}"}
    bundle = tmp_path / "bundle.tar.gz"
    subprocess.run([repository / "tools/gpu-check", "-o", bundle, *flags], env=env, check=True)
    with tarfile.open(bundle) as archive:
        assert sum(member.size for member in archive) < 64 << 20
        assert not any(name.endswith("kiln-compile") for name in archive.getnames())
    subprocess.run(["tar", "xf", bundle], cwd=tmp_path, check=True)

    env |= {name: str(value) for name, value in gpu.env.items()}
    subprocess.run(["kiln-gpu-check/check", "--rehearse"], cwd=tmp_path, env=env, check=True)
    report = json.loads((tmp_path / "gpu-check.json").read_text())
    statuses = [check["status"] for check in report["checks"]]
    assert sorted(statuses) == ["passed"] * passes + ["skipped"]
    assert report["results"] == []
    assert any(kernel["mma"] for kernel in gpu.events("kernel"))
    assert gpu.events("graph")
