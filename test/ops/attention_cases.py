"""The cases of attention. Those that `fuse-attention` fuses are written unfused."""

import numpy as np
from case import MAX_LENGTH, Case, each_sequence, slow, tensor
from layer_cases import softmax

SCALE = 0.75
# Distances beyond the reach of 2 get the buckets at the ends.
BUCKETS = np.array([0, 1, 1, 2, 3])

# Each score_mod has the operands after the scores, a body that defines `%r`, and its value.
SOFT_CAP = (
    (),
    """%one = arith.constant 1.0 : f32
    %two = arith.constant 2.0 : f32
    %four = arith.constant 4.0 : f32
    %power = math.exp %s.e : f32
    %sum = arith.addf %power, %one : f32
    %part = arith.divf %four, %sum : f32
    %r = arith.subf %two, %part : f32""",
    lambda s, distance, qt, kt: 2 * np.tanh(s / 2),
)
ALIBI = (
    ("distance", "of_query"),
    """%far = arith.sitofp %distance.e : i32 to f32
    %quarter = arith.constant 0.25 : f32
    %slope = arith.mulf %of_query.e, %quarter : f32
    %r = math.fma %slope, %far, %s.e : f32""",
    lambda s, distance, qt, kt: s + qt * distance / 4,
)
PRODUCT_OF_TERMS = (
    ("of_query", "of_key"),
    "%r = math.fma %of_query.e, %of_key.e, %s.e : f32",
    lambda s, distance, qt, kt: s + qt * kt,
)
KEY_TERM_TIMES_SCORE = (
    ("of_key",),
    "%r = arith.mulf %of_key.e, %s.e : f32",
    lambda s, distance, qt, kt: s * kt,
)
TERMS = {"of_query": "qt", "of_key": "kt"}


def modify_scores(count, operands, body):
    """The ops that compute `%modified` from `%s`."""
    distances = tensor(f"Tx{count}x{MAX_LENGTH}", "i32")
    buckets = tensor(str(len(BUCKETS)), "i32")
    ir = ""
    if operands:
        ir = f"""%buckets = graph.constant dense<{BUCKETS.tolist()}> : {buckets}
        %distance = graph.distances %columns within %spans, %owners
            : (!columns, !spans, !owners) -> {distances}\n"""
    for name in operands:
        if name in TERMS:
            ir += f"""%{name} = graph.relative %{TERMS[name]} {"of_key" * (name == "of_key")}
                [%buckets at %distance] within %spans, %owners
                : (!{TERMS[name]}, {buckets}, {distances}, !spans, !owners) -> !s\n"""
    names = ["s", *operands]
    types = ", ".join(distances if name == "distance" else "!s" for name in names)
    elements = ", ".join(f"%{name}.e: {'i32' if name == 'distance' else 'f32'}" for name in names)
    return f"""{ir}%modified = graph.elementwise %{", %".join(names)} : ({types}) -> !s {{
        ^bb0({elements}):
          {body}
          %masked = arith.constant -1.0e30 : f32
          %hidden = arith.cmpf oeq, %s.e, %masked : f32
          %kept = arith.select %hidden, %s.e, %r : f32
          graph.yield %kept : f32
        }}\n"""


def attention(name, count=2, size=4, group=1, causal=False, window=None, mod=None, dropout=False):
    rows, shared = f"Tx{count * size}", f"Tx{count // group * size}"
    inputs = {"q": rows, "k": shared, "v": shared}
    terms = [TERMS[one] for one in (mod[0] if mod else ()) if one in TERMS]
    inputs |= dict.fromkeys(terms, f"Tx{count}x{BUCKETS.max() + 1}")
    heads = f"count = {count}, size = {size}, length = {MAX_LENGTH}, causal = {str(causal).lower()}"
    heads += f", window = {window}" if window else ""

    ir, keys, values = "", "%k", "%v"
    if group > 1:
        ir = f"""%keys = graph.repeat_heads %k size {size} : !k to !q
        %values = graph.repeat_heads %v size {size} : !v to !q\n"""
        keys, values = "%keys", "%values"
    ir += f"""%s = graph.scores %q, {keys} within %spans mask %mask heads <{heads}> scale {SCALE}
        : (!q, !q, !spans, !mask) -> !s\n"""
    ir += modify_scores(count, *mod[:2]) if mod else ""
    ir += f"%p = graph.softmax {'%modified' if mod else '%s'} : !s\n"
    if dropout:
        ir += """%key = arith.constant 7 : i32
        %dropped = graph.dropout %p, %rng, %key rate 0.25 : !s, !rng\n"""
    ir += f"""%out = graph.pv {"%dropped" if dropout else "%p"}, {values} within %spans
        heads <{heads}> : (!s, !q, !spans) -> !out"""

    def value(q, k, v, *own_terms):
        n, given = len(q), dict(zip(terms, own_terms, strict=True))
        k, v = (x.reshape(n, -1, size).repeat(group, axis=1) for x in (k, v))
        s = SCALE * np.einsum("ihd,jhd->hij", q.reshape(n, count, size), k)
        i, j = np.indices((n, n))
        if mod:
            bucket = BUCKETS[np.clip(i - j + len(BUCKETS) // 2, 0, len(BUCKETS) - 1)]
            qt, kt = (
                given[one][row, :, bucket].transpose(2, 0, 1) if one in given else None
                for one, row in (("qt", i), ("kt", j))
            )
            s = mod[2](s, i - j, qt, kt)
        visible = (abs(i - j) <= (window or n)) & ((j <= i) | (not causal))
        return np.einsum("hij,jhd->ihd", softmax(np.where(visible, s, -np.inf)), v)

    types = {"s": f"Tx{count}x{MAX_LENGTH}"}
    return Case(
        f"attention-{name}", inputs, rows, ir, each_sequence(value), types, adds=("attention",)
    )


def repeat_heads(count):
    return Case(
        f"repeat_heads-{count}",
        {"x": f"Tx{count * 5}"},
        f"Tx{count * 15}",
        "%out = graph.repeat_heads %x size 5 : !x to !out",
        lambda x: x.reshape(-1, count, 5).repeat(3, axis=1),
    )


FIXED_HEADS = "heads <count = 2, size = 3, length = 5>"

CASES = [
    attention("grouped-alibi", count=4, size=5, group=2, causal=True, window=2, mod=ALIBI),
    attention("single-key-head-soft-cap", count=4, group=4, mod=SOFT_CAP),
    attention("product-of-terms", mod=PRODUCT_OF_TERMS, dropout=True),
    *slow(
        attention("plain", size=16),
        attention("odd-size", size=5),
        attention("grouped", count=4, group=2),
        attention("single-key-head", count=4, group=4),
        attention("causal", causal=True),
        attention("window", window=3),
        attention("dropout", dropout=True),
        attention("key-term", count=4, size=3, group=2, window=3, mod=KEY_TERM_TIMES_SCORE),
        repeat_heads(1),
    ),
    repeat_heads(2),
    Case(
        "scores-without-spans",
        {"q": "Tx6", "k": "Fx6"},
        "Tx2x5",
        f"%out = graph.scores %q, %k {FIXED_HEADS} scale {SCALE} : (!q, !k) -> !out",
        lambda q, k: SCALE * np.einsum("ihd,jhd->ihj", q.reshape(-1, 2, 3), k.reshape(5, 2, 3)),
    ),
    Case(
        "pv-without-spans",
        {"p": "Tx2x5", "v": "Fx6"},
        "Tx6",
        f"%out = graph.pv %p, %v {FIXED_HEADS} {{scale = {SCALE} : f32}} : (!p, !v) -> !out",
        lambda p, v: SCALE * np.einsum("ihj,jhd->ihd", p, v.reshape(5, 2, 3)),
    ),
]
