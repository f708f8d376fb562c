"""All of an audio file is read, or it is an error. The model has a frame for each 20 samples."""

import json
import re
import struct
import subprocess

import numpy as np
import pytest

from harness.signals import RATE, save_wav2vec2, sound, write_sound

SECONDS = 6


def encode(source, target, *options):
    subprocess.run(["ffmpeg", "-v", "error", "-y", "-i", source, *options, target], check=True)
    return target.read_bytes()


@pytest.fixture(scope="module")
def wav(tmp_path_factory):
    """Loud at first and then quiet, so that a variable bit rate varies."""
    samples = sound(SECONDS)
    samples[RATE:] = 0.1 * np.sin(np.arange((SECONDS - 1) * RATE) / 9)
    path = tmp_path_factory.mktemp("wav") / "a.wav"
    write_sound(path, samples)
    return path


@pytest.fixture(scope="module")
def artifact(kiln, tmp_path_factory):
    directory = tmp_path_factory.mktemp("wav2vec2")
    save_wav2vec2(directory, num_hidden_layers=1)
    return kiln.compile(directory, directory / "a.pef", "-O1", "--max_seq_length", 100)


@pytest.fixture
def seconds_in(kiln, artifact, monkeypatch):
    """The pipeline refuses audio that is too long for the artifact, and says how long it is."""
    monkeypatch.syspath_prepend(kiln.path.parents[1] / "python")
    import kiln as package

    def measure(path):
        (answer,) = package.load(artifact).answer([{"audio": str(path)}], pipeline=True)
        found = re.search(r"has (\d+) frames", answer["error"])
        assert found, answer
        return int(found[1]) * 20 / RATE

    return measure


FORMS = {
    "vbr.mp3": ["-q:a", "2", "-write_xing", "0", "-ar", "44100"],
    "tagged.mp3": ["-metadata", "title=A talk", "-write_id3v1", "1"],
    "bare.mp3": ["-id3v2_version", "0"],
    "a.ogg": [],
    "a.opus": [],
    "a.flac": [],
    "a.wav": ["-ac", "2", "-c:a", "pcm_s24le"],
    "a.m4a": [],
    "a.aac": [],
    "a.webm": [],
    "a.aiff": [],
    "film.mp4": ["-f", "lavfi", "-i", f"color=s=32x32:d={SECONDS}", "-c:v", "mpeg4"],
}


@pytest.mark.parametrize("name", FORMS)
def test_all_of_a_file_is_read(seconds_in, wav, tmp_path, name):
    encode(wav, tmp_path / name, *FORMS[name])
    assert seconds_in(tmp_path / name) == pytest.approx(SECONDS, abs=0.15)


@pytest.mark.parametrize("name", FORMS)
def test_concatenated_files_are_read_whole_or_refused(seconds_in, wav, tmp_path, name):
    path = tmp_path / name
    path.write_bytes(2 * encode(wav, path, *FORMS[name]))
    if name.endswith((".m4a", ".mp4")):
        with pytest.raises(AssertionError, match="cannot read the audio file"):
            seconds_in(path)
    else:
        assert seconds_in(path) == pytest.approx(2 * SECONDS, abs=0.4)


def test_concatenated_files_may_differ_in_rate_and_codec(seconds_in, wav, tmp_path):
    for first, second in [("a.mp3", "b.mp3"), ("a.ogg", "b.opus")]:
        parts = (
            encode(wav, tmp_path / first, "-ar", "22050"),
            encode(wav, tmp_path / second, "-ac", "2"),
        )
        (tmp_path / first).write_bytes(b"".join(parts))
        assert seconds_in(tmp_path / first) == pytest.approx(2 * SECONDS, abs=0.15)


@pytest.mark.parametrize("name", ["tagged.mp3", "a.flac", "a.wav", "a.m4a", "a.webm"])
def test_a_file_that_is_truncated_is_an_error(kiln, artifact, wav, tmp_path, name):
    whole = encode(wav, tmp_path / name, *FORMS[name])
    (tmp_path / name).write_bytes(whole[: len(whole) * 2 // 3])
    kiln.fails(
        "run", "-p", artifact, "--input", tmp_path / name, saying="cannot read the audio file"
    )


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF])
def test_a_wav_whose_header_has_no_size(kiln, artifact, wav, tmp_path, size):
    whole, field = wav.read_bytes(), struct.pack("<I", size)
    data = whole.index(b"data") + 4
    (tmp_path / "a.wav").write_bytes(whole[:4] + field + whole[8:data] + field + whole[data + 4 :])
    first, second = kiln.answer(artifact, [{"audio": str(p)} for p in (wav, tmp_path / "a.wav")])
    assert first == second and len(first["text"]) > 100


def test_a_wav_whose_header_is_out_of_date(kiln, artifact, wav, tmp_path):
    """A recorder that crashes leaves the length that it last wrote."""
    write_sound(tmp_path / "a.wav", sound(1))
    (tmp_path / "a.wav").write_bytes((tmp_path / "a.wav").read_bytes() + wav.read_bytes()[44:])
    kiln.fails("run", "-p", artifact, "--input", tmp_path / "a.wav", saying="unfinished")


def test_a_playlist_opens_no_other_file(kiln, artifact, wav, tmp_path):
    lists = {
        "a.wav": f"ffconcat version 1.0\nfile {wav}\n",
        "a.mp3": f"#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:6,\n{wav}\n#EXT-X-ENDLIST\n",
    }
    for name, text in lists.items():
        (tmp_path / name).write_text(text)
    lines = kiln.fails("run", "-p", artifact, "--input", tmp_path).stdout.splitlines()
    assert ["is not WAV" in json.loads(line)["error"] for line in lines] == [True, True]
