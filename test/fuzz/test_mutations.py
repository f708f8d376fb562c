"""Seeded damage to every kind of file that Kiln parses gets a message, and never a crash."""

import os
import random
import subprocess
import tarfile

import pytest
from seeds import TARGETS, write_seeds


@pytest.mark.parametrize("target", TARGETS)
def test_a_parser_accepts_or_refuses_each_mutation(kiln, target, tmp_path):
    process = subprocess.run(
        [kiln.path.with_name("kiln-fuzz"), "300", *write_seeds(target, tmp_path)],
        env=os.environ | {"KILN_FUZZ_TARGET": target, "TMPDIR": str(tmp_path)},
        capture_output=True,
    )
    assert process.returncode == 0, process.stderr.rpartition(b"kiln: error: ")[2]


@pytest.mark.parametrize("count", [100, pytest.param(1000, marks=pytest.mark.full)])
def test_damaged_artifacts_get_a_message_and_status_2(kiln, repository, tmp_path, count):
    with tarfile.open(repository / "test/compatibility/format2.tar.gz") as archive:
        whole = archive.extractfile("inference.pef").read()
    # Most of so small a file is padding, so most flips go where it has something.
    filled = [place for place, byte in enumerate(whole) if byte]
    draw, artifact = random.Random(0), tmp_path / "damaged.pef"
    for case in range(count):
        place = [draw.randrange(len(whole)), draw.choice(filled), draw.choice(filled)][case % 3]
        data = bytearray(whole)
        if case < count // 4:
            data[case % 32] ^= 1 << case // 32  # The header.
        elif case % 4 == 0:
            del data[place:]
        else:
            data[place] ^= 1 << draw.randrange(8)
        artifact.write_bytes(data)
        line = '{"question": "Who?", "context": "Ada."}\n'
        refusal = kiln.fails(
            "run", "-p", artifact, "--input", "-", input=line, saying=artifact.name
        )
        assert refusal.stdout == ""
