"""pytorch_model.bin gives the artifact that the same weights give as safetensors."""

import json
import pickle
import shutil
import zipfile

import pytest

REQUEST = [{"question": "who wrote it", "context": "ada wrote the first program in 1843"}]


@pytest.fixture
def directory(tiny_bert, tmp_path):
    """tiny_bert without its weights."""
    return shutil.copytree(tiny_bert, tmp_path / "model", ignore=lambda *_: ["model.safetensors"])


@pytest.fixture
def weights(tiny_bert):
    import safetensors.torch

    return safetensors.torch.load_file(tiny_bert / "model.safetensors")


def as_views(weights):
    """The same values: vectors as slices of one storage, and matrices column by column."""
    import torch

    vectors = {name: tensor for name, tensor in weights.items() if tensor.dim() == 1}
    parts = torch.cat(list(vectors.values())).split([len(v) for v in vectors.values()])
    views = {name: tensor.t().contiguous().t() for name, tensor in weights.items()}
    views.update(zip(vectors, parts, strict=True))
    views["qa_outputs.weight"] = torch.nn.Parameter(views["qa_outputs.weight"])
    views["bert.embeddings.position_ids"] = torch.arange(512).expand(3, -1)
    return views


@pytest.mark.parametrize("zipped", [True, False], ids=["zip", "legacy"])
@pytest.mark.parametrize("form", ["plain", "views", "shards", "protocol 4"])
def test_every_form_binds_the_same(kiln, tiny_artifact, directory, weights, zipped, form):
    import torch

    options = {"_use_new_zipfile_serialization": zipped}
    options["pickle_protocol"] = 4 if form == "protocol 4" else 2
    files = {name: f"part{i % 2}.bin" for i, name in enumerate(weights)}
    if form == "shards":
        (directory / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": files}))
        for file in set(files.values()):
            torch.save(
                {k: v for k, v in weights.items() if files[k] == file}, directory / file, **options
            )
    else:
        saved = as_views(weights) if form == "views" else weights
        torch.save(saved, directory / "pytorch_model.bin", **options)
    bound = kiln.answer(tiny_artifact, REQUEST, "--model_name_or_path", directory)
    assert bound == kiln.answer(tiny_artifact, REQUEST)


def test_a_state_dict_compiles(kiln, tiny_bert, tiny_artifact, directory):
    import torch
    import transformers

    model = transformers.AutoModelForQuestionAnswering.from_pretrained(tiny_bert)
    torch.save(model.double().state_dict(), directory / "pytorch_model.bin")
    artifact = kiln.compile(directory, directory / "a.pef")
    assert kiln.answer(artifact, REQUEST) == kiln.answer(tiny_artifact, REQUEST)


def test_what_is_not_weights_is_refused(kiln, tiny_artifact, directory, weights):
    import torch

    path, marker = directory / "pytorch_model.bin", directory / "marker"

    def refused(saying):
        flags = ("--model_name_or_path", directory, "--input", "-")
        kiln.fails("run", "-p", tiny_artifact, *flags, saying=saying)

    class Touch:
        def __reduce__(self):
            return open, (str(marker), "w")

    torch.save({**weights, "extra": Touch()}, path)
    refused("open', but Kiln reads plain tensors and runs no code")
    assert not marker.exists()
    torch.save({"state_dict": weights}, path)
    refused("not a dictionary of tensors")
    path.write_bytes(pickle.dumps([1, 2]))
    refused("is not what `torch.save` writes")
    for zipped in [False, True]:
        torch.save(weights, path, _use_new_zipfile_serialization=zipped)
        whole = path.read_bytes()
        for size in [0, 30, 3000, len(whole) - 100]:
            path.write_bytes(whole[:size])
            refused("truncated")

    path.write_bytes(whole)
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, contents in files.items():
            archive.writestr(name, contents[:-4] if name.endswith("data/0") else contents)
    refused(f"damaged at '{next(iter(weights))}'")
