"""Reads the key tables of runtime/io/config/keys/, and derives keys from the reference's source."""

import ast
import inspect
import json
import textwrap
from pathlib import Path

DIRECTORY = Path(__file__).resolve().parents[2] / "runtime/io/config/keys"


def load_topic(topic):
    return json.loads((DIRECTORY / f"{topic}.json").read_text())


def listed_keys(tables, name):
    """The keys that have a row in `tables[name]` or in a table that it extends."""
    table = tables[name]
    keys = {*table.get("followed", ()), *table.get("refused", ())}
    keys.update(*table.get("harmless", {}).values())
    return keys.union(*(listed_keys(tables, base) for base in table.get("extends", ())))


def assert_listed(tables, name, derived):
    assert derived, f"no keys were derived for {name}, so the reference has changed its form"
    missing = set(derived) - listed_keys(tables, name)
    assert not missing, f"the table {name} has no row for {sorted(missing)}"


def parameters_of(*functions):
    """The named parameters of functions, or of classes' constructors."""
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return {
        name
        for function in functions
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind not in variadic and name not in ("self", "cls")
    }


def keys_read(code, *holders):
    """The keys that a module, class or function reads from variables or attributes named `holders`.

    It finds `holder.key`, `holder["key"]`, `"key" in holder`, `holder.get("key")`,
    `holder.pop("key")`, `getattr(holder, "key")` and `hasattr(holder, "key")`.
    """

    def is_holder(node):
        return getattr(node, "id", None) in holders or getattr(node, "attr", None) in holders

    tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
    methods = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    keys = set()
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(holder, key, ast.Load()) if node not in methods:
                pass
            case (
                ast.Subscript(holder, ast.Constant(str(key)), ast.Load())
                | ast.Compare(ast.Constant(str(key)), [ast.In() | ast.NotIn()], [holder])
                | ast.Call(ast.Attribute(holder, "get" | "pop"), [ast.Constant(str(key)), *_])
                | ast.Call(ast.Name("getattr" | "hasattr"), [holder, ast.Constant(str(key)), *_])
            ):
                pass
            case _:
                continue
        if is_holder(holder) and not key.startswith("__"):
            keys.add(key)
    return keys
