"""Trains BERT as a masked LM in a plain PyTorch loop, with a decision file.

python masked_lm.py google-bert/bert-base-uncased texts.txt trained
"""

import sys
from pathlib import Path

import torch
import transformers

import kiln

name, text_file, output = sys.argv[1:]
torch.manual_seed(0)
tokenizer = transformers.AutoTokenizer.from_pretrained(name)
lines = [line for line in Path(text_file).read_text().splitlines() if line.strip()]
loader = torch.utils.data.DataLoader(
    [tokenizer(line, truncation=True, max_length=128) for line in lines],
    batch_size=16,
    shuffle=True,
    collate_fn=transformers.DataCollatorForLanguageModeling(tokenizer),
)

model = transformers.BertForMaskedLM.from_pretrained(name).train()
model = kiln.optimize(model, decisions=Path(__file__).with_suffix(".json"))

optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
for step, batch in enumerate(loader):
    loss = model(**batch).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(f"step {step}: loss {loss.item():.4f}")
model.save_pretrained(output)
