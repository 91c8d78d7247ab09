"""Accelerate, on any number of processes: python examples/trainers/with_accelerate.py."""

import torch
from accelerate import Accelerator
from toy import DATA, Model

from lrplan.adapters.accelerate import prepare

accelerator, model = Accelerator(gradient_accumulation_steps=2), Model()
optimizer = torch.optim.AdamW(model.parameters(), lr=0.1)
model, optimizer, loader = accelerator.prepare(
    model, optimizer, torch.utils.data.DataLoader(DATA, batch_size=8)
)
scheduler = prepare(accelerator, optimizer, "linear(warmup=10%)", dataloader=loader, epochs=3)

for _ in range(3):
    for batch in loader:
        with accelerator.accumulate(model):
            accelerator.backward(model(**batch)["loss"])
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
accelerator.print("final rate:", scheduler.get_last_lr()[0])
