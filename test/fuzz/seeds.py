"""seeds.py DIRECTORY: writes small valid inputs, in a directory for each fuzz target."""

import io
import json
import random
import struct
import sys
import tarfile
from pathlib import Path

from exported_programs import archives, members_of

ROOT = Path(__file__).resolve().parents[2]
TEXT = "Ada's  café, <mask> [MASK] 中文 ½ ｶﾞ wrote it\r\n😀 in 1843."


def artifact():
    for path in sorted(ROOT.glob("test/compatibility/format*.tar.gz")):
        with tarfile.open(path) as archive:
            for name in ["inference.pef", "training.pef"]:
                data = archive.extractfile(name).read()
                yield data[: 32 + struct.unpack_from("<I", data, 12)[0]]


def tensors():
    import torch

    table = torch.arange(12.0).reshape(3, 4)
    return {"a": table, "b": table.t(), "c": table[1].half(), "d": torch.tensor(7)}


def safetensors():
    from safetensors.torch import save

    yield save({name: tensor.contiguous() for name, tensor in tensors().items()}, {"format": "pt"})


def pickle():
    import torch

    for zipped in [True, False]:
        for protocol in [2, 4]:
            file = io.BytesIO()
            state = {**tensors(), **torch.nn.Linear(2, 1, dtype=torch.bfloat16).state_dict()}
            torch.save(state, file, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
            yield file.getvalue()


def decisions():
    for path in sorted((ROOT / "human_decisions/compiler_configs").glob("*.json")):
        yield path.read_bytes()


def join_files(files):
    parts = [part for file in files.items() for part in file]
    return b"".join(b"@@" + (p if isinstance(p, bytes) else p.encode()) for p in parts)


def model():
    import torch
    from safetensors.torch import save

    def pack(settings, **tensors):
        files = {name: json.dumps(value) for name, value in settings.items()}
        return join_files(files | {f"{name}.safetensors": save(t) for name, t in tensors.items()})

    query = "bert.layer.0.query"
    weights = {f"{query}.weight": torch.ones(3, 4)}
    config = {"model_type": "bert", "id2label": {"0": "a", "1": "b"}, "note": float("inf")}
    config["sentence_transformers"] = {"activation_fn": "torch.nn.Tanh"}

    lora = {"peft_type": "LORA", "r": 2, "use_dora": True, "target_modules": r".*\.query"}
    lora |= {"alpha_pattern": {"query": 3}, "layers_to_transform": 0, "layers_pattern": "layer"}
    shapes = {"lora_A.weight": (2, 4), "lora_B.weight": (3, 2), "lora_magnitude_vector": (3,)}
    update = {f"base_model.model.{query}.{k}": torch.ones(v) for k, v in shapes.items()}
    settings = {"config.json": config, "adapter_config.json": lora}
    yield pack(settings, model=weights, adapter_model=update)

    paths = {"Transformer": "", "Pooling": "1", "Dense": "2", "Normalize": "3"}
    listed = [{"type": f"sentence_transformers.{k}", "path": v} for k, v in paths.items()]
    own = {"tokenizer_args": {"model_max_length": 9}, "processing_kwargs": {"text": {}}}
    for kind, count in [("SentenceTransformer", 4), ("CrossEncoder", 1)]:
        whole = {"model_type": kind, "prompts": {"a": "b"}, "default_prompt_name": "a"}
        settings = {"config.json": config, "modules.json": listed[:count]}
        settings |= {"sentence_bert_config.json": own, "config_sentence_transformers.json": whole}
        settings["1/config.json"] = {"pooling_mode": ["max"]}
        settings["2/config.json"] = {"in_features": 4, "out_features": 2, "bias": False}
        yield pack(settings, model=weights)


def sentencepiece_model():
    import sentencepiece

    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([TEXT] * 3),
        model_writer=model,
        vocab_size=50,
        hard_vocab_limit=False,
        # The default rules take 240 kB.
        normalization_rule_tsv=Path(__file__).with_name("normalization.tsv"),
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue()


def tokenizer():
    import tokenizers
    from tokenizers.processors import RobertaProcessing

    from harness import tokenizer_stages as stages

    def pack(name, files):
        config = json.dumps({"tokenizer_class": name, "model_max_length": 64})
        return join_files({"tokenizer_config.json": config, "text": TEXT, **files})

    vocabulary = ROOT / "examples/tiny-bert/vocab.txt"
    yield pack("BertTokenizer", {"vocab.txt": vocabulary.read_text(), "added_tokens.json": "{}"})
    pieces = tokenizers.BertWordPieceTokenizer(str(vocabulary))
    yield pack("PreTrainedTokenizerFast", {"tokenizer.json": pieces.to_str()})

    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    pairs = tokenizers.ByteLevelBPETokenizer()
    pairs.train_from_iterator([TEXT], 280, 1, False, specials)
    pairs.post_processor = RobertaProcessing(("</s>", 2), ("<s>", 0))
    yield pack("PreTrainedTokenizerFast", {"tokenizer.json": pairs.to_str()})
    for name in ("Qwen2Tokenizer", "GemmaTokenizer"):
        yield pack(name, {"tokenizer.json": pairs.to_str()})
    model = json.loads(pairs.to_str())["model"]
    merges = "".join(f"{left} {right}\n" for left, right in model["merges"])
    yield pack("RobertaTokenizer", {"vocab.json": json.dumps(model["vocab"]), "merges.txt": merges})
    yield pack("Wav2Vec2CTCTokenizer", {"vocab.json": '{"<pad>": 0, "|": 1, "A": 2, "<unk>": 3}'})

    yield pack("XLMRobertaTokenizer", {"sentencepiece.bpe.model": sentencepiece_model()})
    yield pack("DebertaV2Tokenizer", {"spm.model": sentencepiece_model()})
    scored = [(piece, -1.0 - i) for i, piece in enumerate([*specials, "▁", "▁it", *"Adawrote"])]
    unigram = tokenizers.SentencePieceUnigramTokenizer(scored)
    description = json.loads(unigram.to_str())
    description["model"]["unk_id"] = 3
    yield pack("XLMRobertaTokenizer", {"tokenizer.json": json.dumps(description)})

    for seed in range(12):
        draw = random.Random(seed)
        mixed = tokenizers.Tokenizer(stages.draw_model(draw, TEXT.split()))
        mixed.normalizer = stages.draw_normalizer(draw)
        mixed.pre_tokenizer = stages.draw_pre_tokenizer(draw)
        mixed.post_processor = stages.draw_post_processor(draw)
        mixed.decoder = stages.draw_decoder(draw)
        mixed.add_tokens(stages.draw_added_tokens(draw, TEXT.split()[:2]))
        yield pack("PreTrainedTokenizerFast", {"tokenizer.json": mixed.to_str()})


def tables():
    csv, tsv, document, lines, conll, text = (bytes([kind]) for kind in range(6))
    answers = {"text": ["Ada"], "answer_start": [0]}
    row = {"id": 1, "question": "Who?", "context": "Ada did.", "answers": answers}
    row |= {"text": TEXT, "label": [1, 0], "tokens": ["a", "b"], "ner_tags": ["O", "B-X"]}
    nested = {"id": "a", "question": "Who?", "answers": [{"text": "Ada", "answer_start": 0}]}
    squad = {"data": [{"paragraphs": [{"context": "Ada did.", "qas": [nested]}]}]}
    yield csv + b'\xef\xbb\xbfid,text,label\r\n1,"a ""b"",\nc",pos\r\n2,d,"[1, 2]"\r\n'
    yield csv + "A title\n\nsentence1;sentence2;label\ncafé;b;4,75\n".encode("utf-16")
    yield tsv + b'it is "so\t1\nand so\t0\n'
    yield document + json.dumps(squad).encode()
    yield document + json.dumps([row, row]).encode()
    yield lines + f"{json.dumps(row)}\n\n{json.dumps(row | {'id': 2})}\n".encode()
    yield conll + b"-DOCSTART- -X- O\n\nAda\tB-PER\nwrote\tO\n\nit O\n"
    yield text + TEXT.encode()
    yield csv + b',review,label\n0,"a\n""b",[0.25 0.75]\n1,"",[1 0]\n2, "c" ,[0 1]\n'
    yield conll + b"# id = 1\nword\ttag\tx\n1\tAda\tB-PER\n1-2\tx\t_\n2\t#\tO\n\n# N O\n"
    yield bytes([8 + 32 + 64 + 128]) + "1;映画;0\n2;b.wav;1\n".encode("shift_jis")
    yield document + json.dumps({"data": [{"Text": "a", "label": float("nan")}, row]}).encode()


def rows():
    names = {"_type": "ClassLabel", "names": ["a", "b"]}
    features = {"label": names, "tags": {"_type": "List", "feature": names}, "old": [names]}
    yield json.dumps([{"Sentence 1": 'a"],', "sentence2": "\\"}, features, {"path": "a"}]).encode()


def audio():
    page = b"OggS\0\2" + bytes(21) + b"OggS\0\0" + bytes(21)
    riff, tag = b"RIFF\x08\0\0\0WAVEdata", b"ID3\4\0\0\0\0\0\2ab" + b"\xff" * 200
    yield from (2 * part for part in [page, riff, tag, b"fLaC\0\0\0\x22" + bytes(34)])


def dataset():
    card = """---
configs:
- config_name: default
  data_files:
  - {split: train, path: &files "data/**/train-*"}
  - {split: validation, path: [*files, dev.csv]}
dataset_info:
  features:
  - name: label
    dtype: {class_label: {names: {'0': neg, '1': pos}}}
---
"""
    state = json.dumps({"_data_files": [{"filename": "data-0.arrow"}]})
    yield f"@@README.md@@{card}@@data/train-0.parquet@@PAR1@@dev.csv@@text".encode()
    yield f"@@train/state.json@@{state}@@train/data-0.arrow@@x@@a/test/cat/1.png@@".encode()


def base64():
    yield b"S2lsbg==\r\n"


def pt2():
    for archive in archives():
        yield archive
        yield join_files(members_of(archive))


MAKERS = [artifact, pt2, safetensors, pickle, decisions, model, tokenizer, base64]
TARGETS = {make.__name__: make for make in [*MAKERS, tables, rows, audio, dataset]}


def write_seeds(target, directory):
    directory.mkdir(parents=True, exist_ok=True)
    paths = []
    for number, seed in enumerate(TARGETS[target]()):
        paths.append(directory / f"seed-{number}")
        paths[-1].write_bytes(seed)
    return paths


if __name__ == "__main__":
    for name in TARGETS:
        write_seeds(name, Path(sys.argv[1], name))
