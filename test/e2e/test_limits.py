"""Input just past each limit of docs/limits.md is refused quickly, and in little memory."""

import functools
import json
import shutil
import struct
import zlib

import pytest

from harness.resources import measure
from harness.signals import save_vit, save_wav2vec2

MIB = 1 << 20


@pytest.fixture
def refuses(kiln, request, tmp_path):
    def check(*arguments, saying):
        status, peak, seconds, errors = measure(kiln, *arguments, cwd=tmp_path)
        print(f"{peak / 1e6:.0f} MB, {seconds:.2f} s of processor time")
        assert status == 2, errors
        assert saying in errors
        assert peak < 200e6
        if request.config.getoption("--full"):
            assert seconds < 1

    return check


def write(path, contents, size=None):
    """Zeros, which take no disk, fill it up to `size`."""
    with path.open("wb") as file:
        file.write(contents.encode() if isinstance(contents, str) else contents)
        file.truncate(size)
    return path


def safetensors_of(header):
    return struct.pack("<Q", len(header)) + header.encode()


INPUTS = {
    "line": (lambda: "a" * (16 * MIB + 1), "limit of 16 MiB"),
    "nesting": (lambda: '{"a": ' + "[" * 8 * MIB, "nested deeper"),
    "windows": (
        lambda: json.dumps({"question": "a", "context": "a " * 4_200_000}),
        "16384 windows",
    ),
    "windows_of_a_full_line": (
        lambda: json.dumps({"question": "a", "context": "!" * (16 * MIB - 40)}),
        "16384 windows",
    ),
}


@pytest.mark.parametrize("case", INPUTS)
def test_lines(refuses, tiny_artifact, tmp_path, case):
    line, saying = INPUTS[case]
    refuses("run", "-p", tiny_artifact, "--input", write(tmp_path / "in", line()), saying=saying)


def test_data_file(refuses, tiny_artifact, tmp_path):
    data = write(tmp_path / "dev.json", "{", 2048 * MIB + 1)
    refuses("run", "-p", tiny_artifact, "--do_eval", "--validation_file", data, saying="limit")


def test_artifact(refuses, tiny_artifact, tmp_path):
    size = 300 * MIB
    header = tiny_artifact.read_bytes()[:12] + struct.pack("<IQQ", 256 * MIB + 1, size, 0)
    refuses("inspect", write(tmp_path / "a.pef", header, size), saying="impossible size")


RANK_17 = json.dumps({"a": {"dtype": "F32", "shape": [1] * 17, "data_offsets": [0, 4]}})
HUGE_ID = json.dumps({"model": {"type": "WordPiece", "vocab": {"[UNK]": 1 << 24}}})
FILES = {
    "header": ("model.safetensors", struct.pack("<Q", 10**8 + 1) + b"{", 200 * MIB, "limit is"),
    "rank": ("model.safetensors", safetensors_of(RANK_17), None, "at most 16 sizes"),
    "index": ("model.safetensors.index.json", "{", 10**8 + 1, "larger than the limit"),
    "pickle": ("pytorch_model.bin", b"\x80\x02" + b"N" * 5 * MIB, None, "limit of"),
    "tokenizer": ("tokenizer.json", "{", 256 * MIB + 1, "larger than the limit"),
    "token_id": ("tokenizer.json", HUGE_ID, None, "tokenizer.json"),
    "config": ("config.json", "{", 64 * MIB + 1, "larger than the limit"),
}


@pytest.mark.parametrize("case", FILES)
def test_checkpoint_files(refuses, tiny_artifact, tiny_bert, tmp_path, case):
    name, contents, size, saying = FILES[case]
    directory = shutil.copytree(tiny_bert, tmp_path / "model")
    if "model" in name:
        (directory / "model.safetensors").unlink()
    write(directory / name, contents, size)
    refuses(
        "run", "-p", tiny_artifact, "--model_name_or_path", directory, "--input", "-", saying=saying
    )


def rules(count, match="**"):
    return json.dumps({"version": 1, "rules": [{"match": match, "precision": "fp32"}] * count})


@pytest.mark.parametrize(
    ("flags", "decisions", "saying"),
    [
        (["--config_overrides", "num_hidden_layers=257"], rules(1), "256"),
        (["--config_overrides", "intermediate_size=65537"], rules(1), "65536"),
        (["--config_overrides", "max_position_embeddings=262145"], rules(1), "262144"),
        (["--config_overrides", "vocab_size=4194305"], rules(1), "4194304"),
        (["--num_labels", MIB + 1], rules(1), "1048576"),
        (["--tensor_parallel", 65537], rules(1), "65536"),
        ([], rules(1) + " " * MIB, "larger than the limit"),
        ([], rules(4097), "4096"),
        ([], rules(1, "a" * 513), "512"),
    ],
    ids="layers width positions vocabulary labels ranks decisions rules pattern".split(),  # noqa: SIM905
)
def test_compiling(refuses, tiny_bert, tmp_path, flags, decisions, saying):
    model = (
        "--model_name_or_path",
        tiny_bert,
        "--decisions",
        write(tmp_path / "d.json", decisions),
    )
    refuses("compile", "--inference", *model, *flags, "-o", "a.pef", saying=saying)


@pytest.mark.full
def test_pixels(refuses, kiln, tmp_path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    save_vit(tmp_path)
    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", 16384, 8193, 8, 2, 0, 0, 0))
    image = write(tmp_path / "a.png", b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))
    artifact = kiln.compile(tmp_path, tmp_path / "a.pef")
    refuses("run", "-p", artifact, "--input", image, saying="more than the limit")


@pytest.mark.full
def test_hours(refuses, kiln, tmp_path):
    save_wav2vec2(tmp_path)
    size = 2 * 16000 * (4 * 3600 + 1)
    form = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, 16000, 32000, 2, 16)
    header = struct.pack("<4sI4s", b"RIFF", size + 36, b"WAVE") + form
    sound = write(tmp_path / "a.wav", header + struct.pack("<4sI", b"data", size), size + 44)
    artifact = kiln.compile(tmp_path, tmp_path / "a.pef")
    refuses("run", "-p", artifact, "--input", sound, saying="limit of 4 hours")


@pytest.fixture
def refuses_file(refuses, classifier_artifact):
    def check(flag, path, saying):
        kind = ["--do_eval"] if flag == "--validation_file" else []
        refuses("run", "-p", classifier_artifact, *kind, flag, path, saying=saying)

    return check


TABLES = {
    "record": (lambda: "text,label\na,1\n" + "a" * (16 * MIB + 1) + ",1\n", "limit of 16 MiB"),
    "open_quote": (lambda: 'text\n"' + "a\n" * 9 * MIB, "never closes"),
    "columns": (lambda: "text" + ",a" * 4 * MIB + "\nb\n", "limit of 65536 columns"),
}


@pytest.mark.parametrize("case", TABLES)
def test_csv(refuses_file, tmp_path, case):
    text, saying = TABLES[case]
    refuses_file("--input", write(tmp_path / "a.csv", text()), saying)


def test_a_csv_file(refuses_file, tmp_path):
    refuses_file("--input", write(tmp_path / "a.csv", "text\n", 2048 * MIB + 1), "limit of 2 GiB")


def test_parquet(refuses_file, tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"text": ["a" * (16 * MIB + 1)]}), path, compression="zstd")
    refuses_file("--input", path, "limit of 16 MiB")

    nested = pa.array([None], functools.reduce(lambda t, _: pa.list_(t), range(70), pa.int8()))
    pq.write_table(pa.table({"text": ["a"], "deep": nested}), path)
    refuses_file("--input", path, "nested")

    rows = pa.table({"text": pa.nulls(MIB, pa.string()), "label": pa.nulls(MIB, pa.int8())})
    with pq.ParquetWriter(path, rows.schema) as writer:
        for _ in range(33):
            writer.write_table(rows)
    refuses_file("--validation_file", path, "limit of 33554432 rows")


def test_an_arrow_batch(refuses_file, tmp_path):
    import pyarrow as pa

    path, text = tmp_path / "a.arrow", "a" * 54321
    table, options = pa.table({"text": [text]}), pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(path, table.schema, options=options) as writer:
        writer.write_table(table)
    # A compressed buffer starts with the size that it unpacks to.
    before, _, after = path.read_bytes().rpartition(struct.pack("<q", len(text)))
    write(path, before + struct.pack("<q", 2048 * MIB + 1) + after)
    refuses_file("--input", path, "limit of 2 GiB")


CARDS = {
    "depth": "a: " + "[" * MIB,
    "aliases": "a0: &a0 [x]\n"
    + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
}


@pytest.mark.parametrize("case", CARDS)
def test_a_card(refuses, classifier_artifact, tmp_path, case):
    write(tmp_path / "README.md", f"---\n{CARDS[case]}\n---\n")
    refuses("run", "-p", classifier_artifact, "--do_eval", "--dataset_name", ".", saying="limit")
