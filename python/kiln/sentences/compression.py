"""Makes embeddings smaller: fewer bits, fewer dimensions or fewer nonzeros."""

import logging
from typing import Any

import numpy as np

from kiln.arguments import require, require_positive
from kiln.errors import BadInputError
from kiln.sentences.tensors import Array, SparseTensor, as_array, as_sparse

PRECISIONS = "float32", "int8", "uint8", "binary", "ubinary"
# The ranges of fewer embeddings than this get a warning, as in sentence-transformers.
MIN_CALIBRATION_SIZE = 100


def _ranges_of(embeddings: Array, precision: str, calibration_embeddings: Any) -> Array:
    if calibration_embeddings is not None:
        embeddings = as_array(calibration_embeddings)
    elif embeddings.ndim == 1 or len(embeddings) == 1:
        raise BadInputError(
            f"the precision {precision} needs the range of each dimension, which one embedding "
            "does not give; call quantize_embeddings with `ranges` or `calibration_embeddings`"
        )
    elif len(embeddings) < MIN_CALIBRATION_SIZE:
        logging.getLogger("kiln").warning(
            "The ranges for %s come from only %d embeddings; call quantize_embeddings with "
            "`ranges` or `calibration_embeddings` for stable ones",
            precision,
            len(embeddings),
        )
    return np.stack([embeddings.min(0), embeddings.max(0)])


def _quantize(embeddings: Array, precision: str, ranges: Any) -> Array:
    if embeddings.dtype in (np.int8, np.uint8):
        raise BadInputError(f"the embeddings are {embeddings.dtype}, so they are quantized already")
    if precision == "float32":
        return embeddings.astype(np.float32)
    if precision.endswith("binary"):
        codes = np.packbits(embeddings > 0, axis=-1)
    elif len(embeddings) == 0:
        codes = embeddings.astype(np.uint8)
    else:
        low, high = as_array(ranges).astype(np.float32)
        step = (high - low) / 255
        step[step == 0] = 1
        codes = np.floor((embeddings - low) / step).clip(0, 255).astype(np.uint8)
    # Flipping the top bit of a byte subtracts 128 from it.
    return codes if precision.startswith("u") else (codes ^ np.uint8(128)).view(np.int8)


def quantize_embeddings(
    embeddings: Any, precision: str, ranges: Any = None, calibration_embeddings: Any = None
) -> Any:
    """Quantizes a matrix of embeddings, or a list of matrices with the same ranges for all.

    "int8" and "uint8" divide each dimension's range into 255 steps. `ranges` holds the minima and
    the maxima, which otherwise come from `calibration_embeddings` or from `embeddings`.
    "binary" and "ubinary" pack the signs of eight dimensions into a byte.
    """
    require("precision", precision, *PRECISIONS)
    is_list = isinstance(embeddings, list) and all(getattr(e, "ndim", 1) == 2 for e in embeddings)
    matrices = [as_array(matrix) for matrix in (embeddings if is_list else [embeddings])]
    if precision.endswith("int8") and ranges is None and any(map(len, matrices)):
        together = np.concatenate(matrices) if is_list else matrices[0]
        ranges = _ranges_of(together, precision, calibration_embeddings)
    quantized = [_quantize(matrix, precision, ranges) for matrix in matrices]
    return quantized if is_list else quantized[0]


def truncate_embeddings(embeddings: Any, truncate_dim: int | None) -> Any:
    """Keeps the first dimensions, and does not normalize again."""
    return embeddings[..., :truncate_dim]


def select_max_active_dims(embeddings: Any, max_active_dims: int | None) -> Any:
    """Keeps each embedding's values of the largest magnitude, and sets the others to zero."""
    require_positive(max_active_dims=max_active_dims)
    if max_active_dims is None:
        return embeddings
    sparse = as_sparse(embeddings)
    keeps = np.ones(len(sparse.data), bool)
    for row in np.flatnonzero(sparse.counts > max_active_dims):
        start, stop = sparse.offsets[row : row + 2]
        order = np.argpartition(abs(sparse.data[start:stop]), -max_active_dims)
        keeps[start + order[:-max_active_dims]] = False
    selected = sparse.select(keeps)
    return selected if isinstance(embeddings, SparseTensor) else selected.to_dense()
