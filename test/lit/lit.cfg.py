"""Configures lit, which provides `config`."""

import os
from pathlib import Path

import lit.formats

config.name = "Kiln"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.test_source_root = str(Path(__file__).parent)
config.environment["PATH"] = os.pathsep.join(
    [config.kiln_bin, config.llvm_bin, config.llvm_libexec, os.environ["PATH"]]
)
# Each compiles a two-layer BERT, and leaves only its own IR in the test's directory.
compile_command = (
    f"rm -rf %t && kiln compile --config_name {config.test_source_root}/bert.json"
    " --target x86-64-v3 --no-weights -o %t.pef --dump-ir %t"
)
config.substitutions.append(("%train", compile_command))
config.substitutions.append(("%compile", compile_command + " --inference"))
config.substitutions.append(("%refuse", compile_command.replace("kiln", "not kiln", 1)))
