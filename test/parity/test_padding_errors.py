"""Kiln computes no masked position, so it refuses a batch whose answer depends on one."""

import numpy as np
import pytest
from heads import Subject

from harness.answers import run_tensors

IDS = np.array([[5, 6, 7, 8], [5, 6, 7, 8]])


def test_a_classifier_refuses_padding_on_the_left(kiln, tmp_path):
    artifact = Subject(kiln, "bert", "classes", tmp_path, layers=1).compile("-O0")
    tensors = {"input_ids": IDS, "attention_mask": np.array([[1, 1, 1, 0], [0, 1, 1, 1]])}
    for labels in [{}, {"labels": np.array([0, 1])}]:
        with pytest.raises(AssertionError, match="row 1: attention_mask hides the first column"):
            run_tensors(kiln, artifact, tensors | labels, tmp_path)


def test_a_label_that_padding_would_predict_is_refused(kiln, tmp_path):
    artifact = Subject(kiln, "bert", "clm", tmp_path, layers=1).compile("-O0")
    tensors = {"input_ids": IDS, "attention_mask": np.array([[1, 1, 1, 0], [1, 1, 0, 0]])}
    with pytest.raises(AssertionError, match="row 1: labels holds 8 in column 3"):
        run_tensors(kiln, artifact, tensors | {"labels": IDS}, tmp_path)
