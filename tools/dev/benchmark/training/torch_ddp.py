"""PyTorch's DistributedDataParallel on two processes of one thread: prints one step's seconds."""

import contextlib
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from benchmark.training.torch_trainer import MAX_NORM, Trainer

RANKS, MICRO_BATCH = 2, 2


def take_step(trainer: Trainer, model: Any, file: str, rank: int, precision: str) -> None:
    batch = load_file(file)
    shard = batch["attention_mask"].sum(1).argsort()[rank::RANKS]
    parts = trainer.micro_batches({name: t[shard] for name, t in batch.items()}, MICRO_BATCH)
    for part in parts:
        with contextlib.nullcontext() if part is parts[-1] else model.no_sync():
            with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
                loss = model(**part).loss / len(parts)
            loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), MAX_NORM)
    trainer.optimizer.step()
    trainer.optimizer.zero_grad()
    torch.distributed.barrier()


def work(rank: int, store: Path, directory: str, warm_up: str, file: str, precision: str) -> None:
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", store.as_uri(), world_size=RANKS, rank=rank)
    trainer = Trainer(directory, as_written=False)
    model = torch.nn.parallel.DistributedDataParallel(
        trainer.model.train(), gradient_as_bucket_view=True
    )
    take_step(trainer, model, warm_up, rank, precision)
    start = time.perf_counter()
    take_step(trainer, model, file, rank, precision)
    if rank == 0:
        print(time.perf_counter() - start)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        torch.multiprocessing.spawn(work, (Path(scratch, "store"), *sys.argv[1:]), RANKS)
