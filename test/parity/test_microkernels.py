"""Every microkernel passes Exactness.cpp: on this CPU, on a model of it, or under qemu."""

import platform
import shutil
import subprocess

import pytest

from harness import cpu

# The CPU features that each microkernel needs.
X86 = {
    "PortableF32": [],
    "PortableF32Wide": [],
    "PortableI8": [],
    "PortableI8Wide": [],
    "PortableI16": [],
    "PortableI16Wide": [],
    "Avx2F32": ["avx2", "fma"],
    "Avx2F32Wide": ["avx2", "fma"],
    "Avx2I8": ["avx2"],
    "Avx2I8Wide": ["avx2"],
    "Avx2I16": ["avx2"],
    "Avx2I16Wide": ["avx2"],
    "AvxVnniI8": ["avx_vnni"],
    "AvxVnniI8Wide": ["avx_vnni"],
    "AvxVnniI16": ["avx_vnni"],
    "AvxVnniI16Wide": ["avx_vnni"],
    "Avx512F32": ["avx512bw"],
    "Avx512I8": ["avx512bw"],
    "Avx512I16": ["avx512bw"],
    "Avx512Bf16": ["avx512_bf16"],
    "Avx512VnniI8": ["avx512_vnni"],
    "Avx512VnniI16": ["avx512_vnni"],
    "AmxBf16": ["amx_bf16"],
    "AmxI8": ["amx_int8"],
}
ARM = [f"Neon{name}{form}" for name in ("F32", "I8", "I16", "DotI8") for form in ("", "Wide")]


@pytest.fixture
def status_of(kiln):
    directory = kiln.path.parent.parent / "test/microkernels"

    def run(program, microkernel, *emulator):
        return subprocess.run([*emulator, directory / program, microkernel]).returncode

    return run


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
@pytest.mark.parametrize("microkernel", X86)
def test_x86(status_of, microkernel):
    if X86[microkernel]:
        assert status_of("model", microkernel) == 0
    if cpu.has(*X86[microkernel]):
        assert status_of("x86_64", microkernel) == 0


@pytest.mark.skipif(not shutil.which("qemu-aarch64"), reason="needs qemu-user")
@pytest.mark.parametrize("microkernel", ARM)
def test_arm(status_of, microkernel):
    assert status_of("aarch64", microkernel, "qemu-aarch64", "-cpu", "neoverse-n1") == 0


def test_every_microkernel_is_listed(repository):
    sources = "".join(path.read_text() for path in (repository / "kernels/cpu").glob("*.cpp"))
    defined = [part.partition(",")[0] for part in sources.split("KILN_DEFINE_MICROKERNEL(")[1:]]
    assert sorted(defined) == sorted([*X86, *ARM])
