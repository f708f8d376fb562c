"""Seeded damage to every kind of file that Kiln parses gets a message, and never a crash."""

import os
import random
import subprocess
import tarfile

import pytest
from exported_programs import archives, damage_json, members_of
from seeds import TARGETS, join_files, write_seeds


def try_mutations(kiln, target, count, seeds):
    program = "kiln-fuzz-import" if target == "pt2" else "kiln-fuzz"
    process = subprocess.run(
        [kiln.path.with_name(program), str(count), *seeds],
        env=os.environ | {"KILN_FUZZ_TARGET": target, "TMPDIR": str(seeds[0].parent)},
        capture_output=True,
    )
    assert process.returncode == 0, process.stderr.rpartition(b"kiln: error: ")[2][:2000]


@pytest.mark.parametrize("target", TARGETS)
def test_a_parser_accepts_or_refuses_each_mutation(kiln, target, tmp_path):
    try_mutations(kiln, target, 300, write_seeds(target, tmp_path))


@pytest.mark.parametrize("count", [200, pytest.param(2000, marks=pytest.mark.full)])
def test_the_importer_accepts_or_refuses_each_change_to_a_graph(kiln, tmp_path, count):
    for number, archive in enumerate(archives()):
        # Unless the program itself is accepted, its changes say little.
        (whole := tmp_path / "whole.pt2").write_bytes(archive)
        kiln("compile", "--inference", "--exported_program", whole, "-O1", "-o", tmp_path / "a.pef")
        paths = [tmp_path / f"{number}-{seed}" for seed in range(count)]
        for seed, path in enumerate(paths):
            path.write_bytes(join_files(damage_json(members_of(archive), seed)))
        try_mutations(kiln, "pt2", 0, paths)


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
