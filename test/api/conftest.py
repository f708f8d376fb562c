"""The Python package of the build, with a cache of its own."""

import importlib
import sys

import pytest

from harness.hub import serving_hub


@pytest.fixture(scope="session")
def package(kiln, tmp_path_factory):
    """What `import kiln` gives."""
    directory = kiln.path.parents[1] / "python"
    assert list(directory.glob("kiln/_native*.so")), (
        f"{directory} is missing: build with -DKILN_PYTHON=ON"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KILN_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setattr(sys, "path", [str(directory), *sys.path])
        yield importlib.import_module("kiln")


@pytest.fixture
def hub(tiny_bert, tmp_path, monkeypatch):
    """A hub on loopback that holds tiny_bert, and is the only one that Kiln's processes know."""
    # The library reads the environment once, and other tests need it to see the true one.
    importlib.import_module("huggingface_hub.constants")
    with serving_hub(tmp_path / "home") as hub:
        hub.publish(tiny_bert)
        for name, value in hub.env.items():
            if value is None:
                monkeypatch.delenv(name, raising=False)
            else:
                monkeypatch.setenv(name, value)
        yield hub
