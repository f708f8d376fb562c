"""Reads and rewrites an artifact's tables with `flatc`, following docs/artifact.md."""

import json
import struct
import subprocess
import tempfile
from pathlib import Path

import xxhash

SCHEMA = Path(__file__).resolve().parents[2] / "runtime/pef/Program.fbs"
HEADER = struct.Struct("<8sIIQQ")
CHECKSUM_CHUNK_BYTES = 2**21


def flatc(source, target_suffix, *options):
    """Converts the file `source`, a (suffix, contents) pair, and returns the result's contents."""
    suffix, contents = source
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "contents" + suffix)
        path.write_bytes(contents)
        subprocess.run(["flatc", "-o", directory, SCHEMA, *options, path], check=True)
        return path.with_suffix(target_suffix).read_bytes()


def checksum(data):
    starts = range(0, len(data), CHECKSUM_CHUNK_BYTES)
    hashes = (xxhash.xxh3_64_intdigest(data[i : i + CHECKSUM_CHUNK_BYTES]) for i in starts)
    return xxhash.xxh3_64_intdigest(b"".join(hash.to_bytes(8, "little") for hash in hashes))


def read_variants(artifact):
    """The tables of each variant, as JSON."""
    data = artifact.read_bytes()
    table = data[HEADER.size :][: HEADER.unpack_from(data)[2]]
    options = ["--json", "--strict-json", "--defaults-json", "--raw-binary", "--"]
    return json.loads(flatc((".bin", table), ".json", *options))["variants"]


def read_program(artifact, variant=0):
    """A variant as JSON, and the contents of its segments by kind."""
    data, program = artifact.read_bytes(), read_variants(artifact)[variant]
    return program, {s["kind"]: data[s["offset"] :][: s["size"]] for s in program["segments"]}


def write_program(artifact, program):
    """Replaces the artifact's tables, which must still end before its first segment."""
    data = bytearray(artifact.read_bytes())
    magic, version, old_size, file_size, _ = HEADER.unpack_from(data)
    table = flatc((".json", json.dumps({"variants": [program]}).encode()), ".bin", "--binary")
    header = HEADER.pack(magic, version, len(table), file_size, checksum(table))
    start = header + table.ljust(old_size, b"\0")
    data[: len(start)] = start
    artifact.write_bytes(data)
