"""BERT-base as a masked LM in a PyTorch loop with `torch.optim.AdamW`, through `kiln.optimize`."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer

from benchmark import machine, modules
from benchmark.bench import Bench, BenchError, cached, hub_model, log_progress, model_with_head
from benchmark.report import Entry, Role, Table
from benchmark.server import Server
from benchmark.training import batches
from benchmark.training.kiln_trainer import TOLERANCES
from benchmark.training.step import BERT_BASE

BLOCKS, BLOCK_LENGTH, BLOCKS_TARGET = 8, 128, 1.4
QUESTIONS, QUESTIONS_TARGET = 4, 2.5
KINDS: dict[str, tuple[str, Role]] = {
    "kiln": ("Kiln", "kiln"),
    "compile": ("torch.compile", "peer"),
    "eager": ("PyTorch", "peer"),
}


def masked_questions(model: Path, count: int, scratch: Path) -> batches.Tensors:
    """Windows of SQuAD, padded to 384 tokens."""
    tensors = batches.questions(model, count, scratch).tensors
    ids, tokenizer = tensors["input_ids"], Tokenizer.from_file(str(model / "tokenizer.json"))
    special = list(tokenizer.get_added_tokens_decoder())
    masked, labels = batches.mask_tokens(ids, np.isin(ids, special), tokenizer)
    kept = {name: tensors[name] for name in ("token_type_ids", "attention_mask")}
    return {"input_ids": masked, "labels": labels} | kept


def check_losses(bench: Bench, servers: dict[str, Server], file: str) -> None:
    """Two steps without dropout, so that the second loss also depends on the gradients."""

    def losses(kind: str) -> list[float]:
        step = partial(modules.ask, servers[kind], "step", file=file, dropout=False)
        return [step()["loss"], step()["loss"]]

    with ThreadPoolExecutor(2) as pool:
        found, expected = pool.map(losses, ["kiln", "eager"])
    for step, (loss, right) in enumerate(zip(found, expected, strict=True)):
        if not math.isclose(loss, right, rel_tol=TOLERANCES[bench.precision]):
            raise BenchError(f"the loss of step {step + 1} is {loss}, not {right}")


def measure(
    bench: Bench, name: str, target: float, servers: dict[str, Server], tensors: batches.Tensors
) -> Table:
    file = str(bench.scratch / "batch.safetensors")
    save_file(tensors, file)
    entries = {kind: Entry(*KINDS[kind]) for kind in servers}
    steps = {kind: partial(modules.ask, servers[kind], "step", file=file) for kind in servers}

    def warm_up(kind: str) -> None:
        with entries[kind].attempt():
            steps[kind]()

    log_progress(f"{name}: compiling")
    with ThreadPoolExecutor(machine.cores()) as pool:
        list(pool.map(warm_up, servers))
    for round_number in range(bench.rounds):
        log_progress(f"{name}: round {round_number + 1}")
        for kind, entry in entries.items():
            if not entry.failure:
                with entry.attempt():
                    seconds = entry.run_round(steps[kind])["seconds"]
                    entry.rounds.append(len(tensors["input_ids"]) / seconds)
    rows, length = tensors["input_ids"].shape
    note = (
        f"A round is one step on {rows} x {length}, with {tensors['attention_mask'].sum()} tokens."
    )
    return Table(name, bench.precision, "sequences/s", (target,), [*entries.values()], [note], ())


def run(bench: Bench) -> Iterator[Table]:
    model = model_with_head(hub_model(BERT_BASE), "BertForMaskedLM")
    share = 2 if bench.quick else 1
    blocks = batches.blocks(model, BLOCKS // share, BLOCK_LENGTH, masked=True).tensors
    questions = masked_questions(model, QUESTIONS // share, bench.scratch)
    key = (str(model), machine.cpu_name(), machine.version("torch"))
    arguments = model, bench.precision, cached("loop", key, lambda _: None)
    with ExitStack() as stack:
        servers = {
            kind: stack.enter_context(modules.start(bench, "training_loop", kind, *arguments))
            for kind in KINDS
            if kind != "compile" or not bench.quick
        }
        log_progress("loop: comparing losses")
        # The first sequence is the shortest, so this batch has padding.
        width = questions["attention_mask"][1].sum()
        sample = bench.scratch / "sample.safetensors"
        save_file({name: tensor[:2, :width].copy() for name, tensor in questions.items()}, sample)
        check_losses(bench, servers, str(sample))
        yield measure(bench, "loop, full blocks", BLOCKS_TARGET, servers, blocks)
        yield measure(bench, "loop, padded SQuAD", QUESTIONS_TARGET, servers, questions)
