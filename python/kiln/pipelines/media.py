"""Turns images and audio, in the forms that pipelines take, into paths or data URLs."""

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


def image_source(image: Any, timeout: float | None) -> str:
    """Takes a path, a URL, a file's bytes or a Pillow image."""
    if isinstance(image, str | bytes | os.PathLike):
        return _locate(image, timeout)
    if not hasattr(image, "getexif"):
        raise BadInputError(f"an image is a path, a URL or a Pillow image, not {type(image)}")
    from PIL import ImageOps

    upright = ImageOps.exif_transpose(image).convert("RGB")
    upright.info.clear()
    file = io.BytesIO()
    upright.save(file, "PNG", compress_level=0)
    return _data_url(file.getvalue())


def _wav(samples: bytes, rate: int) -> bytes:
    """A file of one channel of 32-bit floats."""
    form = struct.pack("<4sIHHIIHH", b"fmt ", 16, 3, 1, rate, 4 * rate, 4, 32)
    body = b"WAVE" + form + struct.pack("<4sI", b"data", len(samples)) + samples
    return struct.pack("<4sI", b"RIFF", len(body)) + body


def audio_source(audio: Any, model_rate: int) -> str:
    """Takes a path, a URL, a file's bytes, samples at the model's rate, or a dictionary."""
    if isinstance(audio, str | bytes | os.PathLike):
        return _locate(audio, None)
    rate = model_rate
    if isinstance(audio, Mapping):
        if "sampling_rate" not in audio or not audio.keys() & {"raw", "array"}:
            raise BadInputError('an audio dictionary needs "sampling_rate", and "raw" or "array"')
        if audio.get("stride") is not None:
            raise BadInputError('Kiln\'s pipelines take no "stride" with audio')
        rate, audio = audio["sampling_rate"], audio.get("raw", audio.get("array"))
    samples = np.asarray(audio, dtype="<f4")
    if samples.ndim == 2:
        samples = samples.mean(axis=int(np.argmin(samples.shape)))
    if samples.ndim != 1:
        raise BadInputError(f"audio has one or two dimensions, not the shape {samples.shape}")
    return _data_url(_wav(samples.tobytes(), int(rate)))
