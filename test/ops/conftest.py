"""The cases run on the CPU, and with --full also on the CUDA back end."""

import pytest
from backends import Backend


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.full)])
def backend(request, kiln, tmp_path_factory):
    sm = 80 if request.param == "cuda" else None
    return Backend(kiln, tmp_path_factory.mktemp(request.param), sm=sm)
