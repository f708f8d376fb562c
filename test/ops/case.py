"""What a case is, and the IR that surrounds its ops."""

import dataclasses
import math
import re
from collections.abc import Callable

import numpy as np

LENGTHS = (9, 1, 4)
TOKENS = sum(LENGTHS)
MAX_LENGTH = 12

# A shape starts with the letter of its row space, if it has one. Each has the number of its rows.
SPACES = {
    "T": ('#graph.rows<"positions", 256>', TOKENS),
    "S": ('#graph.rows<"sequences", 256>', len(LENGTHS)),
    "F": ('#graph.rows<"distances", 5 fixed = true>', 5),
}
# The values that a case may use without declaring them, with their ports and shapes.
PORTS = {
    "ids": ("input_ids", "T"),
    "mask": ("attention_mask", "T"),
    "owners": ("sequence_ids", "T"),
    "columns": ("columns", "T"),
    "rng": ("rng_keys", "T"),
    "spans": ("sequence_spans", "Sx2"),
}


def split(shape):
    """The shape "Tx2x3" gives ("T", (2, 3)), and "4" gives (None, (4,))."""
    parts = shape.split("x") if shape else []
    space = parts.pop(0) if parts and parts[0] in SPACES else None
    return space, tuple(map(int, parts))


def tensor(shape, element="f32"):
    space, sizes = split(shape)
    body = "x".join([*map(str, sizes), element])
    return f"tensor<?x{body}, {SPACES[space][0]}>" if space else f"tensor<{body}>"


def each_sequence(function):
    """Makes a function of one sequence's rows into one of all rows."""

    def apply(**inputs):
        pieces = [np.split(rows, np.cumsum(LENGTHS)[:-1]) for rows in inputs.values()]
        return np.concatenate([function(*own) for own in zip(*pieces, strict=True)])

    return apply


@dataclasses.dataclass(frozen=True)
class Case:
    """A few ops, which compute `%out` from trained inputs. `!x` is the type of `%x`."""

    name: str
    inputs: dict[str, str]
    out: str
    ir: str
    # Computes `%out` with NumPy. Dropout is off for it.
    value: Callable
    # The shapes of other types that `ir` names.
    types: dict[str, str] = dataclasses.field(default_factory=dict)
    # The ops that must be left after the folders have run, if they remove some.
    folds_to: tuple[str, ...] | None = None
    # The ops under test that the head or a pass adds, without and with tensor parallelism.
    adds: tuple[str, ...] = ()
    partition_adds: tuple[str, ...] = ()
    task: str = "token-classification"
    problem: str | None = None
    # Whether it runs only with --full.
    full: bool = False

    @property
    def ops(self):
        """The ops under test, apart from those in a formula's body."""
        written = re.findall(r"= graph\.(\w+)", self.ir)
        return {*(written if self.folds_to is None else self.folds_to), *self.adds} - {"index"}

    @property
    def width(self):
        return math.prod(self.features)

    @property
    def features(self):
        """The static shape that each token gets from `%out`."""
        return split(self.out)[1] or (1,)

    def parameter_shape(self, name):
        """An input with a row for each token is looked up in a table."""
        space, sizes = split(self.inputs[name])
        return (SPACES[space][1], math.prod(sizes)) if space else sizes or (1,)

    def hidden_states(self, parameters):
        """What `module` computes, if the ids count up from zero."""
        inputs = {}
        for name, shape in self.inputs.items():
            space, sizes = split(shape)
            inputs[name] = parameters[name].astype(np.float64).reshape((-1,) * bool(space) + sizes)
        out, space = self.value(**inputs), split(self.out)[0]
        if space is None:
            return np.tile(np.ravel(out), (TOKENS, 1))
        return (np.repeat(out, LENGTHS, axis=0) if space == "S" else out).reshape(TOKENS, -1)

    def module(self):
        types = {name: tensor(shape, "i32") for name, (_, shape) in PORTS.items()}
        types |= {n: tensor(s) for n, s in (self.inputs | self.types | {"out": self.out}).items()}
        before = [f'%{name} = graph.input "{port}" : !{name}' for name, (port, _) in PORTS.items()]
        parameters = []
        for name in self.inputs:
            stored = tensor("x".join(map(str, self.parameter_shape(name))))
            parameters.append(f'graph.parameter @{name} ["{name}"] : {stored}')
            before += self._read(name, stored)
        return "\n".join(
            [
                *(f"!{name} = {text}" for name, text in types.items()),
                *parameters,
                "graph.entry @case {",
                *(f"{op} loc(unknown)" for op in before),
                self.ir,
                *(f"{op} loc(unknown)" for op in self._write()),
                "}",
            ]
        )

    def _read(self, name, stored):
        ops = [f"%{name}.stored = graph.read @{name} : {stored}"]
        last, kind = f"%{name}.stored", stored
        if split(self.inputs[name])[0] == "T":
            last, kind = f"%{name}.rows", tensor(f"Tx{self.parameter_shape(name)[1]}")
            ops.append(f"{last} = graph.gather %{name}.stored[%ids] : ({stored}, !ids) -> {kind}")
        return [*ops, f"%{name} = graph.reshape {last} : {kind} to !{name}"]

    def _write(self):
        """The product with one keeps the last reshape from folding with the case's own. The
        shift by zero reads the spans, without which the runtime does not take the model."""
        rows, matrix = tensor("x".join(map(str, ["T", *self.features]))), tensor(f"Tx{self.width}")
        ops, last, kind = [], "%out", "!out"
        if split(self.out)[0] == "S":
            ops.append(f"%out.owned = graph.gather %out[%owners] : (!out, !owners) -> {rows}")
            last, kind = "%out.owned", rows
        return [
            *ops,
            f"""%out.copy = graph.elementwise {last} : ({kind}) -> {rows} {{
            ^bb0(%element: f32):
              %unit = arith.constant 1.0 : f32
              %same = arith.mulf %element, %unit : f32
              graph.yield %same : f32
            }}""",
            f"%out.matrix = graph.reshape %out.copy : {rows} to {matrix}",
            f"""%out.last = graph.shift %out.matrix within %spans, %owners mask %mask by 0
                : ({matrix}, !spans, !owners, !mask) -> {matrix}""",
            f'graph.output "hidden", %out.last : {matrix}',
        ]


def slow(*cases):
    return [dataclasses.replace(case, full=True) for case in cases]


def together(name, cases):
    """One case that puts the results of several side by side, so that they share each compile. An
    input's name starts with its case's, so a wrong gradient names the op. With --full, each case
    also runs alone."""
    prefixes = [re.sub(r"\W", "_", case.name) + "_" for case in cases]
    inputs, types, ir = {}, {}, ""
    for prefix, case in zip(prefixes, cases, strict=True):
        inputs |= {prefix + one: shape for one, shape in case.inputs.items()}
        types |= {prefix + one: shape for one, shape in (case.types | {"out": case.out}).items()}
        ir += re.sub(rf"([%!])(?!(?:{'|'.join(PORTS)})\b)", rf"\g<1>{prefix}", case.ir) + "\n"
    parts = ", ".join(f"%{prefix}out" for prefix in prefixes)
    ir += f"%out = graph.concat {parts} : ({parts.replace('%', '!')}) -> !out loc(unknown)"

    def value(**given):
        return np.hstack(
            [
                case.value(**{one: given[prefix + one] for one in case.inputs}).reshape(TOKENS, -1)
                for prefix, case in zip(prefixes, cases, strict=True)
            ]
        )

    out = f"Tx{sum(case.width for case in cases)}"
    return [Case(name, inputs, out, ir, value, types), *slow(*cases)]
