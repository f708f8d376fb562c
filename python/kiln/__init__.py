"""Compiles transformer models ahead of time, and runs and trains them without PyTorch."""

from kiln import _native, util
from kiln.compilation import compile, optimize
from kiln.errors import BadInputError, KilnError
from kiln.model import Model, load
from kiln.pipelines import Pipeline, pipeline
from kiln.profiling import Profile, profile
from kiln.sentences.compression import quantize_embeddings
from kiln.sentences.cross import CrossEncoder
from kiln.sentences.dense import SentenceTransformer
from kiln.sentences.encoder import SimilarityFunction
from kiln.sentences.multi_vector import MultiVectorEncoder
from kiln.sentences.sparse import SparseEncoder
from kiln.sentences.tensors import SparseTensor
from kiln.trainer import Step, Trainer

__version__ = _native.version()

__all__ = [
    "BadInputError",
    "CrossEncoder",
    "KilnError",
    "Model",
    "MultiVectorEncoder",
    "Pipeline",
    "Profile",
    "SentenceTransformer",
    "SimilarityFunction",
    "SparseEncoder",
    "SparseTensor",
    "Step",
    "Trainer",
    "compile",
    "load",
    "optimize",
    "pipeline",
    "profile",
    "quantize_embeddings",
    "util",
]
