"""The cases of the formulas, of the ops that rearrange a tensor, and of those along a sequence."""

import math

import numpy as np
from case import MAX_LENGTH, Case, each_sequence, slow, together

erf = np.vectorize(math.erf)


def formula(name, inputs, out, body, value, reduce=None):
    """An elementwise op, or with `reduce` such as ("sum", 1) a reduction. `%x.e` is an element of
    `%x`, and the body defines `%r`."""
    operands = ", ".join(f"%{one}" for one in inputs)
    op = f"reduce {reduce[0]} {operands} along {reduce[1]}" if reduce else f"elementwise {operands}"
    ir = f"""%out = graph.{op} : ({operands.replace("%", "!")}) -> !out {{
        ^bb0({", ".join(f"%{one}.e: f32" for one in inputs)}):
          {body}
          graph.yield %r : f32
        }}"""
    return Case(name, inputs, out, ir, value)


def scalar(op, names, value, positive=None):
    """One scalar op. The operand `positive` is first moved away from zero."""
    body = ""
    if positive:
        body = f"%two = arith.constant 2.0 : f32\n%moved = arith.addf %{positive}.e, %two : f32\n"
    operands = ", ".join("%moved" if one == positive else f"%{one}.e" for one in names)
    body += f"%r = {op} {operands} : f32"
    return formula(op, dict.fromkeys(names, "Tx6"), "Tx6", body, value)


PRODUCT = "%r = arith.mulf %x.e, %y.e : f32"
DOUBLE = "%r = arith.addf %x.e, %x.e : f32"


def broadcast(x, y, align=lambda y: y):
    name = f"broadcast-{y or 'scalar'}-to-{x}"
    return formula(name, {"x": x, "y": y}, x, PRODUCT, lambda x, y: x * align(y))


def reduce_product(x, y, along, out, align=lambda y: y):
    def value(x, y):
        return (x * align(y)).sum(along)

    return formula(f"sum-{x}-along-{along}", {"x": x, "y": y}, out, PRODUCT, value, ("sum", along))


def reduce_max(x, along, out):
    return formula(f"max-{x}", {"x": x}, out, DOUBLE, lambda x: 2 * x.max(-1), ("max", along))


SCALARS = [
    scalar("arith.addf", "xy", lambda x, y: x + y),
    scalar("arith.subf", "xy", lambda x, y: x - y),
    scalar("arith.mulf", "xy", lambda x, y: x * y),
    scalar("arith.divf", "xy", lambda x, y: x / (y + 2), positive="y"),
    scalar("math.fma", "xyz", lambda x, y, z: x * y + z),
    scalar("math.exp", "x", lambda x: np.exp(x)),
    scalar("math.log", "x", lambda x: np.log(x + 2), positive="x"),
    scalar("math.sqrt", "x", lambda x: np.sqrt(x + 2), positive="x"),
    scalar("math.erf", "x", lambda x: erf(x)),
    scalar("math.sin", "x", lambda x: np.sin(x)),
    scalar("math.cos", "x", lambda x: np.cos(x)),
    formula(
        "arith.select",
        {"x": "Tx6", "y": "Tx6"},
        "Tx6",
        """%zero = arith.constant 0.0 : f32
        %less = arith.cmpf olt, %x.e, %zero : f32
        %r = arith.select %less, %x.e, %y.e : f32""",
        lambda x, y: np.where(x < 0, x, y),
    ),
]

FORMULAS = [
    *together("scalar-ops", SCALARS),
    formula(
        "index",
        {"x": "Tx4x3"},
        "Tx4x3",
        """%i = graph.index 2
        %f = arith.sitofp %i : i32 to f32
        %r = arith.mulf %x.e, %f : f32""",
        lambda x: x * np.arange(3),
    ),
    *together(
        "broadcasts",
        [
            broadcast("Tx18", "18"),
            broadcast("Tx18", "T", lambda y: y[:, None]),
            broadcast("Tx18", ""),
        ],
    ),
    broadcast("Tx4x6", "6"),
    reduce_product("Tx4x6", "Tx4", 2, "Tx4", lambda y: y[..., None]),
    reduce_product("Tx6", "T", 0, "6", lambda y: y[:, None]),
    *slow(
        broadcast("Tx4x6", "4x6"),
        broadcast("Tx4x6", ""),
        broadcast("Tx4x6", "T", lambda y: y[:, None, None]),
        broadcast("Tx4x6", "Tx4", lambda y: y[..., None]),
        broadcast("Tx2x4x6", "4x6"),
        broadcast("Tx2x4x6", "Tx2", lambda y: y[..., None, None]),
        broadcast("4x6", "6"),
        broadcast("2x4x6", "6"),
        broadcast("6", ""),
        formula("outer-product", {"x": "T", "y": "6"}, "Tx6", PRODUCT, lambda x, y: np.outer(x, y)),
        reduce_product("Tx34", "34", 1, "T"),
        reduce_product("Tx2x4x6", "4x6", 3, "Tx2x4"),
        reduce_product("T", "T", 0, ""),
        reduce_product("4x6", "6", 0, "6"),
        reduce_product("6", "6", 0, ""),
        reduce_max("Tx18", 1, "T"),
        reduce_max("Tx2x5", 2, "Tx2"),
    ),
    Case(
        "max-with-ties",
        {"x": "Tx5"},
        "T",
        """%thrice = graph.concat %x, %x, %x : (!x, !x, !x) -> !thrice
        %out = graph.reduce max %thrice along 1 : (!thrice) -> !out {
        ^bb0(%e: f32):
          graph.yield %e : f32
        }""",
        lambda x: x.max(1),
        types={"thrice": "Tx15"},
    ),
]


def shape_op(op, x, out, attribute, value):
    ir = f"%out = graph.{op} %x {attribute} : !x to !out"
    return Case(f"{op}-{x}-to-{out}", {"x": x}, out, ir, value)


def transpose(x, out, order):
    return shape_op("transpose", x, out, order, lambda x: x.transpose(order))


def concat(out, **parts):
    operands = ", ".join(f"%{name}" for name in parts)
    ir = f"%out = graph.concat {operands} : ({operands.replace('%', '!')}) -> !out"
    return Case(f"concat-to-{out}", parts, out, ir, lambda **p: np.concatenate([*p.values()], -1))


SHAPES = [
    shape_op("slice", "Tx2x7", "Tx2x3", "from 4", lambda x: x[..., 4:]),
    shape_op("pad", "Tx2x3", "Tx2x9", "at 2", lambda x: np.pad(x, [(0, 0), (0, 0), (2, 4)])),
    shape_op(
        "resize",
        "4x7",
        "6x7",
        "fill 0.5",
        lambda x: np.pad(x, [(0, 2), (0, 0)], constant_values=0.5),
    ),
    concat("Tx2x40", x="Tx2x16", y="Tx2x5", z="Tx2x19"),
    shape_op("reshape", "Tx24", "Tx4x6", "", lambda x: x),
    transpose("Tx2x4x6", "Tx4x6x2", [0, 2, 3, 1]),
    *slow(
        shape_op("slice", "Tx40", "Tx19", "from 3", lambda x: x[:, 3:22]),
        shape_op("slice", "4x7", "4x3", "from 1", lambda x: x[:, 1:4]),
        shape_op("pad", "Tx16", "Tx48", "at 16", lambda x: np.pad(x, [(0, 0), (16, 16)])),
        concat("Tx32", x="Tx16", y="Tx16"),
        concat("4x5", x="4x2", y="4x3"),
        shape_op("reshape", "Tx4x6", "Tx2x3x4", "", lambda x: x),
        shape_op("reshape", "4x6", "2x12", "", lambda x: x),
        transpose("Tx4x18", "Tx18x4", [0, 2, 1]),
        transpose("2x4x6", "6x2x4", [2, 0, 1]),
    ),
]

FOLDS = [
    Case(
        "fold-identities",
        {"x": "Tx2x3"},
        "Tx2x3",
        """%a = graph.slice %x from 0 : !x to !x
        %b = graph.pad %a at 0 : !x to !x
        %c = graph.concat %b : (!x) -> !x
        %d = graph.transpose %c [0, 1, 2] : !x to !x
        %out = graph.elementwise %d : (!x) -> !x {
        ^bb0(%e: f32):
          graph.yield %e : f32
        }""",
        lambda x: x,
        folds_to=(),
    ),
    Case(
        "fold-slice-of-pad",
        {"x": "Tx3"},
        "Tx3",
        """%wide = graph.pad %x at 2 : !x to !wide
        %out = graph.slice %wide from 2 : !wide to !out""",
        lambda x: x,
        types={"wide": "Tx8"},
        folds_to=(),
    ),
    Case(
        "fold-slice-of-concat",
        {"x": "Tx3", "y": "Tx3"},
        "Tx6",
        """%both = graph.concat %x, %y : (!x, !y) -> !out
        %second = graph.slice %both from 3 : !out to !x
        %first = graph.slice %both from 0 : !out to !x
        %out = graph.concat %second, %first : (!x, !x) -> !out""",
        lambda x, y: np.hstack([y, x]),
        folds_to=("concat",),
    ),
    Case(
        "fold-reshapes",
        {"x": "Tx24"},
        "Tx2x12",
        """%a = graph.reshape %x : !x to !a
        %b = graph.reshape %a : !a to !x
        %c = graph.reshape %b : !x to !a
        %out = graph.reshape %c : !a to !out""",
        lambda x: x,
        types={"a": "Tx4x6"},
        folds_to=("reshape",),
    ),
    Case(
        "fold-transposes",
        {"x": "Tx2x4x6"},
        "Tx4x6x2",
        """%a = graph.transpose %x [0, 2, 1, 3] : !x to !a
        %out = graph.transpose %a [0, 1, 3, 2] : !a to !out""",
        lambda x: x.transpose(0, 2, 3, 1),
        types={"a": "Tx4x2x6"},
        folds_to=("transpose",),
    ),
    Case(
        "fold-inverse-transposes",
        {"x": "Tx2x4x6"},
        "Tx2x4x6",
        """%a = graph.transpose %x [0, 2, 3, 1] : !x to !a
        %out = graph.transpose %a [0, 3, 1, 2] : !a to !out""",
        lambda x: x,
        types={"a": "Tx4x6x2"},
        folds_to=(),
    ),
]


def along_sequence(name, op, attributes, value, out="Tx18"):
    ir = f"""%out = graph.{op} %x within %spans, %owners mask %mask {attributes}
        : (!x, !spans, !owners, !mask) -> !out"""
    return Case(name, {"x": "Tx18"}, out, ir, each_sequence(value))


LENGTH = f"length {MAX_LENGTH}"


def pool(function, value):
    return along_sequence(
        f"pool-{function}", f"pool {function}", LENGTH, lambda x: [value(x)], "Sx18"
    )


SEQUENCES = [
    *together(
        "shifts-and-scans",
        [
            along_sequence("shift-forward", "shift", "by 2", lambda x: np.eye(len(x), k=2) @ x),
            along_sequence("shift-back", "shift", "by -1", lambda x: np.eye(len(x), k=-1) @ x),
            along_sequence("scan", "scan", LENGTH, lambda x: x.cumsum(0)),
            along_sequence(
                "scan-reverse", "scan", f"{LENGTH} reverse", lambda x: x[::-1].cumsum(0)[::-1]
            ),
        ],
    ),
    *slow(
        pool("mean", lambda x: x.mean(0)),
        pool("mean_sqrt_length", lambda x: x.sum(0) / np.sqrt(len(x))),
    ),
    pool("max", lambda x: x.max(0)),
    Case(
        "pool-max-with-ties",
        {"x": "Tx6"},
        "Sx6",
        f"""%means = graph.pool mean %x within %spans, %owners mask %mask {LENGTH}
            : (!x, !spans, !owners, !mask) -> !out
        %equal = graph.gather %means[%owners] : (!out, !owners) -> !x
        %out = graph.pool max %equal within %spans, %owners mask %mask {LENGTH}
            : (!x, !spans, !owners, !mask) -> !out""",
        each_sequence(lambda x: [x.mean(0)]),
    ),
]

CASES = FORMULAS + SHAPES + FOLDS + SEQUENCES
