"""An artifact, ready to answer rows and run tensors."""

import contextlib
import json
import os
import pickle
import threading
import weakref
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self, overload

import numpy as np
from numpy.typing import NDArray

from kiln import _native
from kiln.errors import BadInputError

StrPath = str | os.PathLike[str]
Row = Mapping[str, Any]
Outputs = dict[str, NDArray[np.float32]]

HEADER_BYTES = 32


def as_json(value: object) -> str:
    """Also takes NumPy scalars, paths and any mapping."""

    def plain(other: Any) -> object:
        if isinstance(other, np.generic):
            return other.item()
        return dict(other) if isinstance(other, Mapping) else os.fspath(other)

    return json.dumps(value, default=plain)


def as_tensors(inputs: Mapping[str, Any]) -> dict[str, object]:
    """Passes objects that support DLPack through, and converts the others to NumPy arrays."""
    return {
        name: value if hasattr(value, "__dlpack__") else np.asarray(value)
        for name, value in inputs.items()
        if value is not None
    }


def _read_header(path: Path) -> bytes:
    """The header identifies an artifact, since it holds a checksum of the rest."""
    with path.open("rb") as file:
        return file.read(HEADER_BYTES)


class _OpenFile:
    """Keeps a file readable after another file has been renamed over it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor = os.open(path, os.O_PATH)
        weakref.finalize(self, os.close, self._descriptor)
        self.header = _read_header(path) if path.is_file() else b""

    def current_name(self) -> Path:
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(self._descriptor), self._path.stat()):
                return self._path
        return Path(f"/proc/self/fd/{self._descriptor}")


class Model:
    """A compiled model. It is thread-safe, and batches the rows of concurrent calls together.

    The artifact is loaded on first use, so a Model can also stand for one that was compiled for
    another machine. A Model is path-like, and stays the same model if a later compile replaces its
    file. A pickle holds the path and options, so that another process can load the same artifact.
    """

    def __init__(self, path: StrPath, **options: Any) -> None:
        self.path = Path(path).absolute()
        self.options = options
        self._file: _OpenFile | None = path._file if isinstance(path, Model) else None
        # Loading reports a file that cannot be opened.
        with contextlib.suppress(OSError):
            self._file = self._file or _OpenFile(self.path)
        self._lock = threading.Lock()
        self._loaded: _native.Model | None = None
        # Set by a Trainer, once the weights are no longer the artifact's.
        self.is_trained = False

    @property
    def native(self) -> _native.Model:
        """The C interface's model."""
        with self._lock:
            if self._loaded is None:
                path = self._file.current_name() if self._file else self.path
                if self._file and self._file.header and _read_header(path) != self._file.header:
                    raise BadInputError(f"'{self.path}' has been written over; load it again")
                self._loaded = _native.Model(path, as_json(self.options))
            return self._loaded

    @property
    def info(self) -> dict[str, Any]:
        """The task, labels and limits."""
        info: dict[str, Any] = json.loads(self.native.describe())
        return info

    @overload
    def answer(self, rows: Row, /, **options: Any) -> dict[str, Any]: ...
    @overload
    def answer(self, rows: Iterable[Row], /, **options: Any) -> list[dict[str, Any]]: ...
    def answer(self, rows: Row | Iterable[Row], /, **options: Any) -> Any:
        """Answers rows as `kiln run --input` answers lines, with its flags as options.

        A single bad row raises. In a list, a bad row gets a dictionary with the key "error".
        """
        given = rows if isinstance(rows, Mapping | str) else list(rows)
        return json.loads(self.native.answer(as_json(given), as_json(options)))

    def __call__(self, /, **inputs: Any) -> Outputs:
        """Runs padded tensors, named like the arguments of the `transformers` model's `forward`."""
        return self.native.run(as_tensors(inputs))

    def close(self) -> None:
        """Frees the memory and the threads, and forgets any training. A later use reloads it."""
        with self._lock:
            self._loaded = None
            self.is_trained = False

    def __getstate__(self) -> tuple[Path, dict[str, Any], bytes | None]:
        if self.is_trained:
            raise pickle.PicklingError("a pickle would lose the training; use Trainer.save_model")
        return self.path, self.options, self._file.header if self._file else None

    def __setstate__(self, state: tuple[Path, dict[str, Any], bytes | None]) -> None:
        path, options, header = state
        Model.__init__(self, path, **options)
        if header != (self._file.header if self._file else None):
            raise BadInputError(f"'{path}' is no longer the artifact that was pickled")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"kiln.Model({str(self.path)!r})"


def load(path: StrPath, **options: Any) -> Model:
    """Loads an artifact. Options are flags of `kiln run`: `threads`, `model_name_or_path`, ..."""
    model = Model(path, **options)
    model.native.describe()
    return model
