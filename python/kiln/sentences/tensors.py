"""The arrays that are returned where sentence-transformers returns PyTorch tensors."""

import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kiln.arguments import require
from kiln.errors import BadInputError

Array = NDArray[Any]


def _to_torch(value: Any) -> Any:
    if isinstance(value, TensorLike):
        return value.to_torch()
    return type(value)(map(_to_torch, value)) if type(value) in (list, tuple) else value


class TensorLike:
    """PyTorch's functions accept this in place of a tensor, and return real tensors."""

    def to_torch(self) -> Any:
        raise NotImplementedError

    @classmethod
    def __torch_function__(
        cls,
        function: Callable[..., Any],
        _types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        named = {name: _to_torch(value) for name, value in (kwargs or {}).items()}
        return function(*map(_to_torch, args), **named)

    def cpu(self) -> Self:
        return self

    def detach(self) -> Self:
        return self

    def to(self, device: object) -> Any:
        """Any argument but "cpu" needs PyTorch."""
        return self if str(device) == "cpu" else self.to_torch().to(device)


class TopK(NamedTuple):
    values: "Tensor"
    indices: "Tensor"


class Tensor(TensorLike, np.ndarray[Any, np.dtype[Any]]):
    """A NumPy array with the few methods of a tensor that search scripts call."""

    is_sparse = False

    def numpy(self) -> Array:
        return np.asarray(self)

    def to_dense(self) -> Self:
        return self

    def to_torch(self) -> Any:
        """Shares the memory, unless PyTorch cannot represent the strides."""
        array = self.numpy()
        is_reversed = min(array.strides, default=0) < 0
        return importlib.import_module("torch").from_numpy(array.copy() if is_reversed else array)

    def topk(self, k: int, dim: int = -1) -> TopK:
        """The `k` largest values along `dim`, in descending order, and their indices."""
        scores = np.moveaxis(self.numpy(), dim, -1)
        if not 0 <= k <= scores.shape[-1]:
            raise BadInputError(f"k is {k}, but there are {scores.shape[-1]} values")
        indices = indices_of_largest(scores, k)
        parts = np.take_along_axis(scores, indices, -1), indices
        return TopK(*(tensor(np.moveaxis(part, -1, dim)) for part in parts))


def tensor(array: Any) -> Tensor:
    return np.asarray(array).view(Tensor)


def indices_of_largest(scores: Array, count: int) -> Array:
    """The indices of at most `count` scores along the last axis, from the largest down."""
    if not 0 < count < scores.shape[-1]:
        return np.argsort(-scores, axis=-1, kind="stable")[..., :count]
    chosen = np.sort(np.argpartition(scores, -count, axis=-1)[..., -count:], axis=-1)
    order = np.argsort(-np.take_along_axis(scores, chosen, -1), axis=-1, kind="stable")
    return np.take_along_axis(chosen, order, -1)


def offsets_of(counts: Sequence[int] | Array) -> Array:
    """Where each of several consecutive runs starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def concatenate_ranges(starts: Array, counts: Array) -> Array:
    offsets = offsets_of(counts)
    positions: Array = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts)
    return positions


class SparseTensor(TensorLike):
    """A vector or a matrix in compressed sparse row (CSR) form, at 8 bytes for each nonzero.

    Row i has the values `data[offsets[i]:offsets[i + 1]]` in the same slice of `columns`, which
    ascend. A vector is stored as one row.
    """

    is_sparse = True
    device = "cpu"

    def __init__(self, data: Array, columns: Array, offsets: Array, shape: tuple[int, ...]) -> None:
        self.data, self.columns, self.offsets, self.shape = data, columns, offsets, shape

    @classmethod
    def from_coordinates(
        cls, data: Array, rows: Array, columns: Array, shape: tuple[int, ...]
    ) -> Self:
        """The coordinates must be in row-major order."""
        require("the number of dimensions of sparse embeddings", len(shape), 1, 2)
        counts = np.bincount(rows, minlength=shape[0] if len(shape) == 2 else 1)
        return cls(data, columns.astype(np.int32), offsets_of(counts), shape)

    @classmethod
    def from_dense(cls, dense: Array) -> Self:
        positions = np.flatnonzero(dense != 0)
        rows, columns = np.divmod(positions, max(dense.shape[-1], 1))
        return cls.from_coordinates(dense.ravel()[positions], rows, columns, dense.shape)

    @classmethod
    def stack(cls, parts: Sequence["SparseTensor"]) -> Self:
        """Joins the rows of vectors and matrices into one matrix."""
        require_same_width(*parts)
        counts = np.concatenate([part.counts for part in parts])
        data = np.concatenate([part.data for part in parts])
        columns = np.concatenate([part.columns for part in parts])
        return cls(data, columns, offsets_of(counts), (len(counts), parts[0].shape[-1]))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype

    @property
    def counts(self) -> Array:
        """The number of stored values in each row."""
        return np.diff(self.offsets)

    @property
    def rows(self) -> Array:
        """The row of each stored value."""
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), self.counts)

    def as_matrix(self) -> "SparseTensor":
        shape = len(self.offsets) - 1, self.shape[-1]
        return SparseTensor(self.data, self.columns, self.offsets, shape)

    def with_data(self, data: Array) -> "SparseTensor":
        return SparseTensor(data, self.columns, self.offsets, self.shape)

    def select(self, keeps: Array) -> "SparseTensor":
        """Keeps the stored values for which `keeps` is true."""
        kept = np.flatnonzero(keeps)
        offsets = np.searchsorted(kept, self.offsets)
        return SparseTensor(self.data[kept], self.columns[kept], offsets, self.shape)

    def coalesce(self) -> Self:
        return self

    def values(self) -> Tensor:
        return tensor(self.data)

    def indices(self) -> Tensor:
        """The coordinates of the values, with one row for each dimension."""
        return tensor(np.array([self.rows, self.columns][-self.ndim :], np.int64))

    def to_dense(self) -> Tensor:
        dense = np.zeros(self.as_matrix().shape, self.dtype)
        dense[self.rows, self.columns] = self.data
        return tensor(dense.reshape(self.shape))

    def to_scipy(self) -> Any:
        """A `scipy.sparse.csr_array`, in which a vector is one row."""
        parts = self.data, self.columns, self.offsets
        return importlib.import_module("scipy.sparse").csr_array(parts, self.as_matrix().shape)

    def to_torch(self) -> Any:
        parts = self.indices().to_torch(), self.values().to_torch(), self.shape
        torch = importlib.import_module("torch")
        return torch.sparse_coo_tensor(*parts, check_invariants=True, is_coalesced=True)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.to_dense(), dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.to_dense()) if self.ndim == 1 else map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        """Rows stay sparse. Indexing along the columns gives dense values."""
        if self.ndim == 1:
            return self.to_dense()[key]
        if isinstance(key, tuple):
            return self[key[0]].to_dense()[..., key[1]]
        if isinstance(key, slice) and key.step in (None, 1):
            start, stop, _ = key.indices(len(self))
            offsets = self.offsets[start : max(start, stop) + 1]
            stored = slice(offsets[0], offsets[-1])
            shape = len(offsets) - 1, self.shape[1]
            return SparseTensor(
                self.data[stored], self.columns[stored], offsets - offsets[0], shape
            )
        starts = self.offsets[:-1][key]
        counts = np.atleast_1d(self.offsets[1:][key] - starts)
        positions = concatenate_ranges(np.atleast_1d(starts), counts)
        parts = self.data[positions], self.columns[positions], offsets_of(counts)
        return SparseTensor(*parts, (*starts.shape, self.shape[1]))

    def __repr__(self) -> str:
        return f"SparseTensor(shape={self.shape}, nonzeros={len(self.data)})"


Embeddings = Array | SparseTensor


def require_same_width(*embeddings: Embeddings) -> None:
    if len(widths := sorted({part.shape[-1] for part in embeddings})) > 1:
        raise BadInputError(f"the embeddings have different numbers of dimensions: {widths}")


def as_array(value: Any) -> Array:
    """Converts lists, and PyTorch tensors on any device."""
    if isinstance(value, list | tuple) and value and hasattr(value[0], "requires_grad"):
        return np.stack([as_array(item) for item in value])
    if hasattr(value, "requires_grad"):
        value = value.detach().cpu().to_dense()
        # NumPy has no bfloat16.
        value = value.float() if str(value.dtype) == "torch.bfloat16" else value
    return np.asarray(value)


def as_embeddings(value: Any) -> Embeddings:
    """Floating-point embeddings, which stay sparse if they are."""
    if isinstance(value, SparseTensor):
        return value
    if isinstance(value, list | tuple) and value and getattr(value[0], "is_sparse", False):
        return SparseTensor.stack([as_sparse(item) for item in value])
    if getattr(value, "is_sparse", False):
        value = value.coalesce()
        coordinates = as_array(value.indices())
        rows = coordinates[0] if len(coordinates) > 1 else np.zeros_like(coordinates[0])
        data = as_array(value.values()).astype(np.float32)
        return SparseTensor.from_coordinates(data, rows, coordinates[-1], tuple(value.shape))
    array = as_array(value)
    return array if array.dtype == np.float64 else array.astype(np.float32, copy=False)


def as_sparse(value: Any) -> SparseTensor:
    value = as_embeddings(value)
    return value if isinstance(value, SparseTensor) else SparseTensor.from_dense(value)


def as_matrix(value: Any) -> Embeddings:
    """A single embedding becomes a matrix of one row, and an empty list one of no rows."""
    value = as_embeddings(value)
    require("the number of dimensions of embeddings", value.ndim, 1, 2)
    if value.shape == (0,):
        return np.zeros((0, 0), np.float32)
    return value.as_matrix() if isinstance(value, SparseTensor) else np.atleast_2d(value)
