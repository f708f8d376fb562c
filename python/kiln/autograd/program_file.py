"""Saves Kiln's part of a program without its weights, and compiles it."""

import json
import tempfile
from pathlib import Path
from typing import Any

import torch

from kiln import compiler, exporting
from kiln.autograd.dataflow import argument, op_name, with_nested

# The argument that holds the dropout rate of each op that has one.
DROPOUT_RATES = {"dropout": "p", "dropout_": "p", "scaled_dot_product_attention": "dropout_p"}


def _strip_weights(program: Any, has_gradients: bool) -> None:
    """Each parameter keeps its shape but only one element, so training never changes the file."""
    stand_ins: dict[int, Any] = {}
    for name in program.graph_signature.parameters:
        parameter = program.state_dict[name]
        element = torch.zeros((), device="cpu").expand(parameter.shape)
        element = element if element.numel() else element.clone()
        stand_in = torch.nn.Parameter(element, has_gradients and parameter.requires_grad)
        program.state_dict[name] = stand_ins.setdefault(id(parameter), stand_in)
    for node in program.graph.find_nodes(op="placeholder") if not has_gradients else ():
        node.meta["val"] = node.meta["val"].detach()


def _turn_dropout_off(program: Any) -> bool:
    """Returns whether the program had any."""
    found = False
    for node in [inner for outer in program.graph.nodes for inner in with_nested(outer)]:
        rate = DROPOUT_RATES.get(op_name(node))
        if rate and argument(node, rate) and argument(node, "train") is not False:
            found = True
            if rate in node.kwargs:
                node.update_kwarg(rate, 0.0)
            else:
                node.update_arg([a.name for a in node.target._schema.arguments].index(rate), 0.0)
    return found


class ProgramFile:
    """The program as it is, and without dropout for comparing it with the module."""

    def __init__(self, program: Any, has_gradients: bool) -> None:
        self._directory = tempfile.TemporaryDirectory(prefix="kiln-")
        self._root = Path(self._directory.name)
        _strip_weights(program, has_gradients)
        exporting.save(program, self._root / "module.pt2")
        self.has_dropout = _turn_dropout_off(program)
        if self.has_dropout:
            exporting.save(program, self._root / "without_dropout.pt2")
        padded = {"version": 1, "compiler": {"unpad": False}}
        (self._root / "padded.json").write_text(json.dumps(padded))

    def compile(self, flags: compiler.Flags, *, padded: bool, dropout: bool = True) -> Path:
        name = "without_dropout.pt2" if self.has_dropout and not dropout else "module.pt2"
        decisions = compiler.values_of(flags.get("decisions"))
        own = {
            "autograd": True,
            "no_weights": True,
            "exported_program": self._root / name,
            "decisions": [*decisions, self._root / "padded.json"] if padded else decisions,
            "artifact_cache": compiler.cache_directory(),
            "scratch_dir": self._root,
        }
        return compiler.run({**flags, **own}, quiet=not dropout)
