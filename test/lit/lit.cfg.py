"""Configures lit, which provides `config`."""

# ruff: noqa: F821
import os

import lit.formats

config.name = "Kiln"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.test_source_root = os.path.dirname(__file__)
config.environment["PATH"] = os.pathsep.join(
    [config.kiln_bin, config.llvm_bin, config.llvm_libexec, os.environ["PATH"]]
)
# Compiles a two-layer BERT and dumps its IR into the test's own folder.
config.substitutions.append(
    (
        "%compile",
        f"kiln compile --inference --config_name {config.test_source_root}/bert.json"
        " --target x86-64-v3 --no-weights -o %t.pef --dump-ir %t",
    )
)
