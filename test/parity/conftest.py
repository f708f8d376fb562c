"""Random models, each made once for all the comparisons with PyTorch."""

import functools

import pytest

pytest.register_assert_rewrite("losses", "oracle", "quantized", "trainee")

from harness.checkpoints import random_model, save_checkpoint  # noqa: E402

# Neither width is a multiple of 16, and the heads have 24 and 97 columns.
SIZES = {
    72: {"hidden": 72, "heads": 3, "inner": 136},
    776: {"hidden": 776, "heads": 8, "inner": 264},
}


@pytest.fixture(scope="session")
def oracle_for(kiln, tmp_path_factory):
    """oracle_for(family, hidden, **config): the Oracle of a random model."""
    from oracle import Oracle

    @functools.cache
    def make(family, hidden, **settings):
        model = random_model(family, **SIZES[hidden], **settings)
        return Oracle(kiln, save_checkpoint(model, tmp_path_factory.mktemp(family)))

    return lambda family="bert", hidden=72, **settings: make(family, hidden, **settings)


@pytest.fixture(scope="session")
def bert(oracle_for):
    """The Oracle of the smaller BERT."""
    return oracle_for()


@pytest.fixture(scope="session")
def trainee_for(kiln, tmp_path_factory):
    """trainee_for(head, dropout=False): the Trainee of a random model. See trainee.HEADS."""
    from trainee import Trainee

    @functools.cache
    def make(head, dropout):
        return Trainee(kiln, head, dropout, tmp_path_factory.mktemp(head))

    return lambda head, dropout=False: make(head, dropout)


@pytest.fixture(scope="session")
def tile_model(kiln):
    """The flags that run an x86 target's loops around a scalar model of its tiles' instructions."""
    return ("--tile_model", kiln.path.parent.parent / "test/microkernels/Model.o")
