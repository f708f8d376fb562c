"""Each test of this directory that takes `backend` runs on every back end."""

import pytest

pytest.register_assert_rewrite("checks", "heads", "losses", "trainee")

from backends import Backend  # noqa: E402

from gpu_check.assembler import find_program  # noqa: E402


@pytest.fixture(scope="session")
def nvidia_tools():
    """Skips the test without the CUDA toolkit's assembler."""
    if not find_program("ptxas"):
        pytest.skip("no ptxas")


@pytest.fixture(params=["cpu", "cuda"])
def backend(request, kiln, tmp_path):
    return Backend(kiln, tmp_path, sm=80 if request.param == "cuda" else None)


@pytest.fixture
def cuda(kiln, tmp_path):
    """For what only a GPU has."""
    return Backend(kiln, tmp_path, sm=80)
