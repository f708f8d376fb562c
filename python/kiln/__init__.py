"""Compiles transformer models ahead of time, and runs and trains them without PyTorch."""

from kiln import _native
from kiln.compilation import compile, optimize
from kiln.errors import BadInputError, KilnError
from kiln.model import Model, load
from kiln.pipelines import Pipeline, pipeline
from kiln.profiling import Profile, profile
from kiln.trainer import Step, Trainer

__version__ = _native.version()

__all__ = [
    "BadInputError",
    "KilnError",
    "Model",
    "Pipeline",
    "Profile",
    "Step",
    "Trainer",
    "compile",
    "load",
    "optimize",
    "pipeline",
    "profile",
]
