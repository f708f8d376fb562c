"""The cases of the layers apart from attention, and of the losses."""

import numpy as np
from case import LENGTHS, Case, slow, together
from primitive_cases import erf

EPSILON = 0.125
COLUMNS = np.concatenate([np.arange(length) for length in LENGTHS])

ACTIVATIONS = {
    "gelu": lambda x: x * (1 + erf(x / np.sqrt(2))) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2,
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "tanh": lambda x: np.tanh(x),
}


def standardize(x, axis):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + EPSILON)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def rms_norm(size, offset):
    def value(x, w):
        parts = x.reshape(len(x), -1, size)
        return parts / np.sqrt((parts**2).mean(-1, keepdims=True) + EPSILON) * (offset + w)

    ir = f"%out = graph.rms_norm %x, %w epsilon {EPSILON} {{offset = {offset} : f32}} : !x, !w"
    return Case(f"rms_norm-{size}", {"x": "Tx24", "w": str(size)}, "Tx24", ir, value)


def rotary(heads, inverse):
    """Rotates `heads` of four heads."""
    frequencies = [1.0, 0.5, 0.125]

    def value(x):
        turns = np.exp(1j * np.outer(COLUMNS, frequencies) * (-1 if inverse else 1))
        halves = x.reshape(-1, 4, 2, 3).copy()
        points = (halves[:, :heads, 0] + 1j * halves[:, :heads, 1]) * turns[:, None]
        halves[:, :heads, 0], halves[:, :heads, 1] = points.real, points.imag
        return halves

    ir = f"%frequencies = graph.constant dense<{frequencies}> : tensor<3xf32>\n"
    for function in ("cos", "sin"):
        ir += f"""%{function} = graph.elementwise %columns, %frequencies
            : (!columns, tensor<3xf32>) -> !angles {{
        ^bb0(%column: i32, %frequency: f32):
          %position = arith.sitofp %column : i32 to f32
          %angle = arith.mulf %position, %frequency : f32
          %r = math.{function} %angle : f32
          graph.yield %r : f32
        }} loc(unknown)\n"""
    ir += f"%out = graph.rotary %x, %cos, %sin heads {heads} {'inverse' * inverse} : !x, !angles"
    return Case(f"rotary-{heads}", {"x": "Tx24"}, "Tx24", ir, value, types={"angles": "Tx3"})


def linear(outputs):
    return Case(
        f"linear-{outputs}",
        {"x": "Tx6", "w": f"{outputs}x6", "b": str(outputs)},
        f"Tx{outputs}",
        "%out = graph.linear %x, %w, %b : (!x, !w, !b) -> !out",
        lambda x, w, b: x @ w.T + b,
        partition_adds=("all_slice", "all_gather", "all_reduce", "fan_out", "once"),
    )


def dropout(shape):
    ir = """%key = arith.constant 7 : i32
        %out = graph.dropout %x, %rng, %key rate 0.25 : !x, !rng"""
    return Case(f"dropout-{shape}", {"x": shape}, shape, ir, lambda x: x)


def loss(name, **head):
    """The head has the op under test."""
    return Case(name, {"out": "Tx6"}, "Tx6", "", lambda out: out, **head)


NORM = {"x": "Tx18", "w": "18", "b": "18"}
PAIR = {"x": "Tx18", "y": "Tx18"}

ELEMENTWISE = [
    *(
        Case(name, {"x": "Tx18"}, "Tx18", f"%out = graph.activation {name} %x : !x", value)
        for name, value in ACTIVATIONS.items()
    ),
    Case("add", PAIR, "Tx18", "%out = graph.add %x, %y : !x", lambda x, y: x + y),
    Case("average", PAIR, "Tx18", "%out = graph.average %x, %y : !x", lambda x, y: (x + y) / 2),
    Case(
        "where",
        PAIR,
        "Tx18",
        "%out = graph.where %columns is 1, %x, %y : !columns, !x",
        lambda x, y: np.where(COLUMNS[:, None] == 1, x, y),
    ),
]

CASES = [
    *together("elementwise-layers", ELEMENTWISE),
    Case(
        "gather-of-a-weight",
        {"x": "11x6"},
        "Tx6",
        "%out = graph.gather %x[%columns] : (!x, !columns) -> !out",
        lambda x: x[COLUMNS],
        partition_adds=("gather_shard",),
    ),
    Case(
        "gather-of-rows",
        {"x": "Tx6"},
        "Tx6",
        "%out = graph.gather %x[%columns] : (!x, !columns) -> !out",
        lambda x: x[COLUMNS],
    ),
    *slow(linear(4)),
    linear(7),
    Case(
        "layer_norm",
        NORM,
        "Tx18",
        f"%out = graph.layer_norm %x, %w, %b epsilon {EPSILON} : !x, !w",
        lambda x, w, b: standardize(x, 1) * w + b,
    ),
    Case(
        "column_norm",
        NORM,
        "Tx18",
        f"%out = graph.column_norm %x, %w, %b epsilon {EPSILON} : !x, !w",
        lambda x, w, b: standardize(x, 0) * w + b,
    ),
    *slow(rms_norm(24, offset=0.0)),
    rms_norm(6, offset=1.0),
    Case(
        "normalize",
        {"x": "Tx18"},
        "Tx18",
        f"%out = graph.normalize %x epsilon {EPSILON} : !x",
        lambda x: x / np.linalg.norm(x, axis=1, keepdims=True),
    ),
    Case(
        "normalize-rows-of-zeros",
        {"x": "Tx6"},
        "Tx6",
        f"""%scaled = graph.elementwise %x, %columns : (!x, !columns) -> !x {{
        ^bb0(%element: f32, %column: i32):
          %factor = arith.sitofp %column : i32 to f32
          %r = arith.mulf %element, %factor : f32
          graph.yield %r : f32
        }} loc(unknown)
        %out = graph.normalize %scaled epsilon {EPSILON} : !x""",
        lambda x: x / np.linalg.norm(x, axis=1, keepdims=True) * (COLUMNS[:, None] > 0),
    ),
    Case("softmax", {"x": "Tx2x5"}, "Tx2x5", "%out = graph.softmax %x : !x", softmax),
    rotary(4, inverse=False),
    rotary(3, inverse=True),
    *slow(dropout("Tx18")),
    dropout("Tx2x5"),
    # With an even length, adjacent elements share a hash.
    dropout("Tx2x6"),
    loss("cross_entropy", adds=("cross_entropy",), partition_adds=("merge_classes",)),
    loss("by_sequence", task="squad", adds=("by_sequence", "cross_entropy")),
    *(
        loss(f"penalty-{problem}", task="text-classification", problem=problem, adds=("penalty",))
        for problem in ("regression", "multi_label_classification")
    ),
]
