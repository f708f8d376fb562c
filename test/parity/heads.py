"""A random model of any text family with any head, compared with PyTorch through tensors."""

import copy
import functools

import losses
import numpy as np
import torch
from oracle import FP32_TOLERANCE, Batch, distance
from trainee import assert_same_gradients, dropout_keys

from harness.answers import run_tensors
from harness.checkpoints import random_model, save_checkpoint

CLASSES = {"task": "text-classification", "num_labels": 5}
HEADS = {
    "classes": CLASSES,
    "several": CLASSES | {"problem_type": "multi_label_classification"},
    "score": CLASSES | {"num_labels": 1},
    "scores": CLASSES | {"problem_type": "regression"},
    "tags": {"task": "token-classification", "num_labels": 7},
    "spans": {"task": "squad"},
    "mlm": {"task": "fill-mask"},
    "clm": {"task": "causal-lm", "is_decoder": True},
    "states": {"task": "feature-extraction"},
}
# The longer rows reach the logarithmic buckets, and pass the last one.
DEBERTA_V3 = {
    "relative_attention": True,
    "position_buckets": 10,
    "max_relative_positions": 60,
    "pos_att_type": "p2c|c2p",
    "share_att_key": True,
    "norm_rel_ebd": "layer_norm",
    "position_biased_input": False,
}
# Two heads share each head of keys, and together they are not as wide as the model.
GROUPED = {"heads": 4, "num_key_value_heads": 2, "head_dim": 10, "sliding_window": 23}
GROUPED |= {"pad_token_id": 3}
FAMILIES = {
    "bert": {},
    "distilbert": {},
    "roberta": {"type_vocab_size": 1, "layer_norm_eps": 1e-5},
    "xlm-roberta": {},
    "camembert": {"pad_token_id": 3},
    "electra": {"embedding_size": 41},
    "mpnet": {},
    # The longer rows pass the window.
    "modernbert": {"local_attention": 22, "pad_token_id": 3, "classifier_pooling": "mean"},
    "deberta-v2": DEBERTA_V3,
    "nomic_bert": {},
    "gte": {"pad_token_id": 3},
    "qwen3": GROUPED | {"use_sliding_window": True},
    "gemma3_text": GROUPED | {"query_pre_attn_scalar": 9, "final_logit_softcapping": 4.0},
}
# The heads that `transformers` does not have for a family.
MISSING = {
    **dict.fromkeys(["distilbert", "mpnet", "modernbert", "deberta-v2"], ("clm",)),
    **dict.fromkeys(["nomic_bert", "gte"], ("clm", "spans")),
    "qwen3": ("mlm",),
    "gemma3_text": ("mlm", "tags", "spans"),
}
PAIRS = [(f, head) for f in FAMILIES for head in HEADS if head not in MISSING.get(f, ())]
DECODERS = ("qwen3", "gemma3_text")
WINDOWED = ("modernbert", *DECODERS)

# The longest row reaches MPNet's last bucket of distances, and one row has holes.
ROWS = ["1", "11", "1" * 7, "1" * 16, "1" * 131, "1101" * 8 + "0" * 20 + "1"]
LEFT_PADDED = "0" * 50 + "1" * 17
LENGTH = 131


class Subject:
    def __init__(self, kiln, family, head, scratch, dropout=0.0, **settings):
        self.kiln, self.head, self.scratch, self.dropout = kiln, head, scratch, dropout
        hidden, attention = dropout_keys(family)
        rates = dict.fromkeys([*hidden, attention], dropout)
        settings = FAMILIES[family] | HEADS[head] | rates | settings
        if family in WINDOWED:
            # By default a model of one layer would have no window.
            types = ["sliding_attention", "full_attention"][: settings.get("layers", 2)]
            settings = {"layer_types": types} | settings
        self.task = settings["task"]
        self.model = random_model(family, **settings)
        self.directory = save_checkpoint(self.model, scratch / "model")
        self.compile = functools.cache(self._compile)

    def _compile(self, *flags):
        artifact = self.scratch / f"{len(list(self.scratch.glob('*.pef')))}.pef"
        model = ("--model_name_or_path", self.directory, "--max_seq_length", LENGTH)
        self.kiln("compile", *model, "-o", artifact, *flags)
        return artifact

    def reads_last(self):
        return self.task == "text-classification" and self.model.config.model_type in DECODERS

    def tensors_of(self, batch):
        tensors = batch.tensors(self.model.config)
        # Such a head finds the last token by its id.
        if self.reads_last():
            tensors["input_ids"][batch.mask == 0] = self.model.config.pad_token_id
        return tensors

    def inputs(self):
        """Some real tokens have the padding id, which RoBERTa's positions do not count."""
        # In `transformers` a classifier would read the padding at the start of such a row.
        config, reads_last = self.model.config, self.reads_last()
        reads_first = self.task == "text-classification" and not reads_last
        rows = ROWS if reads_first else [*ROWS, LEFT_PADDED]
        # A model with a sliding window or a convolution refuses holes.
        if config.model_type in WINDOWED or getattr(config, "conv_kernel_size", 0):
            rows = [row for row in rows if "0" not in row.strip("0")]
        batch = Batch(rows)
        tensors = self.tensors_of(batch)
        tensors["input_ids"][:, 5::9] = config.pad_token_id
        if reads_last:
            # The head passes over this real token too.
            tensors["input_ids"][3, 15] = config.pad_token_id
        return tensors

    def labels(self, mask):
        random, config = np.random.default_rng(1), self.model.config
        if self.head == "spans":
            ends = np.array([random.choice(np.flatnonzero(row), 2) for row in mask]).T
            return {"start_positions": ends[0].copy(), "end_positions": ends[1].copy()}
        if self.head == "classes":
            labels = random.integers(config.num_labels, size=len(mask))
            labels[2] = losses.IGNORED
        elif self.task == "text-classification":
            labels = random.normal(size=(len(mask), config.num_labels))
            labels = (labels > 0 if self.head == "several" else labels).astype(np.float32)
        else:
            classes = config.num_labels if self.head == "tags" else config.vocab_size
            chosen = (mask == 1) & (random.random(mask.shape) < 0.4)
            labels = np.where(chosen, random.integers(classes, size=mask.shape), losses.IGNORED)
            if self.head == "clm":
                # A masked position would predict these.
                labels[:, 1:][mask[:, :-1] == 0] = losses.IGNORED
        return {"labels": labels}

    def expected_outputs(self, tensors):
        """In fp64, with zeros at masked positions as Kiln has."""
        with torch.inference_mode():
            given = {name: torch.from_numpy(value) for name, value in tensors.items()}
            outputs = copy.deepcopy(self.model).double()(**given)
        names = {"spans": ["start_logits", "end_logits"], "states": ["last_hidden_state"]}
        expected = {name: outputs[name].numpy().copy() for name in names.get(self.head, ["logits"])}
        if self.task != "text-classification":
            for right in expected.values():
                right[tensors["attention_mask"] == 0] = 0
        return expected

    def assert_outputs(self, outputs, tensors):
        for name, right in self.expected_outputs(tensors).items():
            assert outputs[name].shape == right.shape
            assert distance(outputs[name], right) <= FP32_TOLERANCE

    def assert_inference(self, *flags):
        tensors, artifact = self.inputs(), self.compile("--inference", *flags)
        self.assert_outputs(run_tensors(self.kiln, artifact, tensors, self.scratch), tensors)

    def assert_training(self, *flags):
        """The outputs, the loss and every gradient."""
        tensors = self.inputs()
        labelled = tensors | self.labels(tensors["attention_mask"])
        outputs = run_tensors(self.kiln, self.compile(*flags), labelled, self.scratch)
        self.assert_outputs(outputs, tensors)
        found = {n.removeprefix("grad."): t for n, t in outputs.items() if n.startswith("grad.")}
        expected = losses.torch_gradients(self.model, labelled)
        assert_same_gradients((outputs["loss"].item(), found), expected)
