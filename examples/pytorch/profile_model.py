"""Shows where a hand-written model spends its time.

python profile_model.py [hidden size]
"""

import sys

import torch

import kiln


class Classifier(torch.nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.tokens = torch.nn.Embedding(8000, hidden)
        self.positions = torch.nn.Embedding(512, hidden)
        self.layers = torch.nn.ModuleList(
            torch.nn.TransformerEncoderLayer(hidden, 4, 4 * hidden, batch_first=True)
            for _ in range(4)
        )
        self.head = torch.nn.Linear(hidden, 2)

    def forward(self, ids: torch.Tensor, padding: torch.Tensor) -> torch.Tensor:
        x = self.tokens(ids) + self.positions(torch.arange(ids.shape[1]))
        for layer in self.layers:
            x = layer(x, src_key_padding_mask=padding)
        return self.head(x[:, 0])


model = Classifier(hidden=int(sys.argv[1]) if sys.argv[1:] else 512)
batch = {"ids": torch.randint(8000, (8, 128)), "padding": torch.zeros(8, 128, dtype=torch.bool)}
print(kiln.profile(model, example_inputs=batch, steps=5))
