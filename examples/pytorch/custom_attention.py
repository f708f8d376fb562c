"""Trains RoBERTa as a causal LM with its own attention, gradient accumulation and clipping.

python custom_attention.py FacebookAI/roberta-base texts.txt
"""

import sys
from pathlib import Path
from typing import Any

import torch
import transformers

import kiln

WINDOW, CAP, BATCH_SIZE, ACCUMULATION = 32, 20.0, 4, 2


class CappedLocalAttention(torch.nn.Module):
    """Sees only the last WINDOW tokens, and limits its scores to ±CAP."""

    def __init__(self, stock: Any) -> None:
        super().__init__()
        self.query, self.key, self.value = stock.query, stock.key, stock.value
        self.heads = stock.num_attention_heads

    def forward(self, x: torch.Tensor, *_: Any, **__: Any) -> tuple[torch.Tensor, None]:
        q, k, v = (
            layer(x).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        scores = CAP * torch.tanh(q @ k.transpose(-1, -2) / (CAP * q.shape[-1] ** 0.5))
        # Padding follows the real tokens, so a causal mask hides it too.
        positions = torch.arange(x.shape[1], device=x.device)
        distance = positions[:, None] - positions[None, :]
        scores = scores.masked_fill((distance < 0) | (distance >= WINDOW), -torch.inf)
        return (scores.softmax(-1) @ v).transpose(1, 2).flatten(2), None


name, text_file = sys.argv[1:]
torch.manual_seed(0)
tokenizer = transformers.AutoTokenizer.from_pretrained(name)
lines = [line for line in Path(text_file).read_text().splitlines() if line.strip()]

model = transformers.RobertaForCausalLM.from_pretrained(name, is_decoder=True).train()
for layer in model.roberta.encoder.layer:
    layer.attention.self = CappedLocalAttention(layer.attention.self)
model = kiln.optimize(model)

optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
for index, texts in enumerate(torch.utils.data.DataLoader(lines, batch_size=BATCH_SIZE)):
    batch = tokenizer(texts, padding=True, truncation=True, max_length=256, return_tensors="pt")
    labels = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
    loss = model(batch.input_ids, batch.attention_mask, labels=labels).loss
    (loss / ACCUMULATION).backward()
    if (index + 1) % ACCUMULATION == 0:
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        print(f"step {index // ACCUMULATION}: loss {loss.item():.4f}, gradient norm {norm:.3f}")
