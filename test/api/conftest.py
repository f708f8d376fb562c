"""The Python package of the build, with a cache of its own."""

import importlib
import sys

import pytest


@pytest.fixture(scope="session")
def package(kiln, tmp_path_factory):
    """What `import kiln` gives."""
    folder = kiln.path.parents[1] / "python"
    assert list(folder.glob("kiln/_native*.so")), (
        f"{folder} is missing: build with -DKILN_PYTHON=ON"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KILN_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setattr(sys, "path", [str(folder), *sys.path])
        yield importlib.import_module("kiln")
