"""`kiln` and an artifact are a whole deployment, and damaged files are refused cleanly."""

import re
import shutil
import subprocess

import pytest

from harness.command import Kiln

REQUEST = {"question": "Who wrote it?", "context": "Ada wrote it in 1843."}


@pytest.fixture
def alone(kiln, tmp_path):
    """A copy of `kiln` in a directory of its own."""
    (tmp_path / "site").mkdir()
    return Kiln(shutil.copy(kiln.path, tmp_path / "site"))


def answer_alone(alone, artifact):
    site = alone.path.parent
    shutil.copy(artifact, site / "qa.pef")
    hidden = dict.fromkeys(["HOME", "HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME", "PATH"], site)
    answers = alone.answer("qa.pef", [REQUEST], cwd=site, env={**hidden, "HF_HUB_OFFLINE": 1})
    assert sorted(path.name for path in site.iterdir()) == ["kiln", "qa.pef"]
    return answers


def test_the_checkpoint_is_not_needed(kiln, alone, tiny_bert, tmp_path):
    checkpoint = shutil.copytree(tiny_bert, tmp_path / "model")
    artifact = kiln.compile(checkpoint, tmp_path / "model.pef")
    expected = kiln.answer(artifact, [REQUEST])
    shutil.rmtree(checkpoint)
    assert answer_alone(alone, artifact) == expected


def test_the_real_model_answers_with_the_cache_hidden(alone, squad_artifact):
    assert [answer["answer"] for answer in answer_alone(alone, squad_artifact)] == ["Ada"]


def test_kiln_links_no_compiler_blas_or_python(kiln):
    listing = subprocess.check_output(["ldd", kiln.path], text=True)
    libraries = [line.split()[0] for line in listing.splitlines()]
    assert "libc.so.6" in libraries
    unwanted = re.compile("llvm|mlir|clang|blas|mkl|dnnl|python|torch", re.IGNORECASE)
    assert not list(filter(unwanted.search, libraries))


def test_kiln_needs_only_the_c_and_cpp_libraries(kiln, repository):
    if (repository / ".toolchain").exists():
        pytest.skip("conda-forge has few static archives")
    listing = subprocess.check_output(["ldd", kiln.path], text=True)
    names = set(re.findall(r"(lib\S+)\.so\S* =>", listing))
    assert names <= {"libc", "libm", "libstdc++", "libgcc_s"}


def test_compiling_names_the_missing_compiler(alone, tiny_bert, tmp_path):
    command = (
        "compile",
        "--inference",
        "--model_name_or_path",
        tiny_bert,
        "-o",
        tmp_path / "a.pef",
    )
    process = alone.fails(*command, saying="kiln-compile", status=None, env={"PATH": tmp_path})
    assert process.returncode in (1, 2)


def flipped(data, offset):
    return data[:offset] + bytes([data[offset] ^ 0x10]) + data[offset + 1 :]


DAMAGE = {
    "empty": lambda data: b"",
    "text": lambda data: b"version 1\noid sha256:0\n" * 20,
    "cut_in_the_header": lambda data: data[:11],
    "cut_in_half": lambda data: data[: len(data) // 2],
    "first_byte_changed": lambda data: flipped(data, 0),
}
# Only an artifact has checksums.
ARTIFACT_DAMAGE = DAMAGE | {
    "description_changed": lambda data: flipped(data, 1000),
    "code_changed": lambda data: flipped(data, data.index(b"\x7fELF") + 200),
    "weights_changed": lambda data: flipped(data, len(data) // 2),
    "vocabulary_changed": lambda data: flipped(data, data.rindex(b"[UNK]")),
}


@pytest.mark.parametrize("damage", [*ARTIFACT_DAMAGE, "missing"])
def test_a_damaged_artifact_is_refused(kiln, tiny_artifact, tmp_path, damage):
    artifact, output = tmp_path / "damaged.pef", tmp_path / "answers.jsonl"
    if damage != "missing":
        artifact.write_bytes(ARTIFACT_DAMAGE[damage](tiny_artifact.read_bytes()))
    command = ("run", "-p", artifact, "--input", "-", "--output", output)
    line = '{"question": "Who?", "context": "Ada."}\n'
    assert kiln.fails(*command, input=line, saying=artifact.name).stdout == ""
    assert set(tmp_path.iterdir()) <= {artifact}


@pytest.mark.parametrize("damage", [*DAMAGE, "missing"])
@pytest.mark.parametrize("file", ["model.safetensors", "config.json"])
def test_a_damaged_checkpoint_leaves_the_old_artifact(kiln, tiny_bert, tmp_path, file, damage):
    checkpoint = shutil.copytree(tiny_bert, tmp_path / "model")
    if damage == "missing":
        (checkpoint / file).unlink()
    else:
        (checkpoint / file).write_bytes(DAMAGE[damage]((checkpoint / file).read_bytes()))
    artifact = tmp_path / "model.pef"
    artifact.write_text("an earlier artifact")
    command = ("compile", "--inference", "--model_name_or_path", checkpoint, "-o", artifact)
    kiln.fails(*command, saying=file)
    assert artifact.read_text() == "an earlier artifact"
    assert set(tmp_path.iterdir()) == {checkpoint, artifact}
