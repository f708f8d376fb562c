"""`kiln.profile`: compiles a model and runs `kiln profile` on it."""

import dataclasses
import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kiln import compiler
from kiln.compilation import Module, Source, compile
from kiln.errors import BadInputError
from kiln.model import Model

if TYPE_CHECKING:
    from kiln.live.imported import ExampleInputs

PROGRAM = Path(__file__).parent / "bin" / "kiln"

# All other flags are the compiler's.
PROFILE_FLAGS = {"threads", "device", "steps", "baseline", "overhead", "html", "trace", "input"}
PROFILE_FLAGS |= {"device_table", "predict_batch", "predict_device", "predict_devices"}
PROFILE_FLAGS |= {"predict_samples", "predict_instance", "input_tensors"}


@dataclasses.dataclass(frozen=True, repr=False)
class Profile:
    """`text` is what `kiln profile` prints, and `data` is what it writes with `--json`."""

    text: str
    data: dict[str, Any]

    def __repr__(self) -> str:
        return self.text


def profile(
    model: Source | Module | Model, example_inputs: "ExampleInputs | None" = None, **flags: Any
) -> Profile:
    """Measures where a step's time and memory go, module by module.

    `flags` are those of `kiln.compile` and `kiln profile`. With `example_inputs`, the step has
    their batch size and length.
    """
    flags = {name.replace("-", "_"): value for name, value in flags.items()}
    if "json" in flags:
        raise BadInputError("`json` does not apply here; the result's `data` holds it")
    own = {name: flags.pop(name) for name in PROFILE_FLAGS & flags.keys()}
    if not isinstance(model, Model):
        compiled = compile(model, example_inputs=example_inputs, **flags)
    elif flags:
        raise BadInputError(f"`{min(flags)}` does not apply to a model that is already compiled")
    else:
        compiled = model
    if example_inputs is not None:
        from kiln.live.imported import profile_flags

        own |= profile_flags(model, example_inputs, compiled)
    with tempfile.TemporaryDirectory(prefix="kiln-") as directory:
        data = Path(directory, "profile.json")
        text = compiler.output_of([PROGRAM, "profile"], {"p": compiled.path, "json": data} | own)
        return Profile(text.decode(errors="replace").rstrip(), json.loads(data.read_bytes()))
