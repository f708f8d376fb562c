"""Turns pictures and recordings, in the forms that pipelines take, into paths or data URLs."""

import base64
import io
import os
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from kiln.errors import BadInputError


def _data_url(contents: bytes) -> str:
    return "data:;base64," + base64.b64encode(contents).decode()


def _locate(source: str | bytes | os.PathLike[str], timeout: float | None) -> str:
    if isinstance(source, bytes):
        return _data_url(source)
    if isinstance(source, str) and source.startswith(("http://", "https://")):
        import urllib.request

        with urllib.request.urlopen(source, timeout=timeout) as response:
            return _data_url(response.read())
    return os.fspath(source)


def picture_for(picture: Any, timeout: float | None) -> str:
    """Takes a path, a URL, a file's bytes or a Pillow image."""
    if isinstance(picture, str | bytes | os.PathLike):
        return _locate(picture, timeout)
    if not hasattr(picture, "getexif"):
        raise BadInputError(f"a picture is a path, a URL or a Pillow image, not {type(picture)}")
    from PIL import ImageOps

    upright = ImageOps.exif_transpose(picture).convert("RGB")
    upright.info.clear()
    file = io.BytesIO()
    upright.save(file, "PNG", compress_level=0)
    return _data_url(file.getvalue())


def _wav(samples: bytes, rate: int) -> bytes:
    """A file of one channel of 32-bit floats."""
    form = struct.pack("<4sIHHIIHH", b"fmt ", 16, 3, 1, rate, 4 * rate, 4, 32)
    body = b"WAVE" + form + struct.pack("<4sI", b"data", len(samples)) + samples
    return struct.pack("<4sI", b"RIFF", len(body)) + body


def recording_for(recording: Any, model_rate: int) -> str:
    """Takes a path, a URL, a file's bytes, samples at the model's rate, or samples with theirs."""
    if isinstance(recording, str | bytes | os.PathLike):
        return _locate(recording, None)
    rate = model_rate
    if isinstance(recording, Mapping):
        if "sampling_rate" not in recording or not recording.keys() & {"raw", "array"}:
            raise BadInputError(
                'a recording\'s dictionary needs "sampling_rate", and "raw" or "array"'
            )
        if recording.get("stride") is not None:
            raise BadInputError('Kiln\'s pipelines take no "stride" in a recording')
        rate, recording = recording["sampling_rate"], recording.get("raw", recording.get("array"))
    samples = np.asarray(recording, dtype="<f4")
    if samples.ndim == 2:
        samples = samples.mean(axis=int(np.argmin(samples.shape)))
    if samples.ndim != 1:
        raise BadInputError(f"a recording has one or two dimensions, not the shape {samples.shape}")
    return _data_url(_wav(samples.tobytes(), int(rate)))
