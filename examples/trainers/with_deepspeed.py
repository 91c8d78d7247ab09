"""DeepSpeed's engine: torchrun examples/trainers/with_deepspeed.py."""

import deepspeed
import torch
from toy import DATA, Model

from lrplan.adapters.torch import Scheduler

engine, _, loader, scheduler = deepspeed.initialize(
    model=(model := Model()),
    optimizer=torch.optim.AdamW(model.parameters(), lr=0.1),
    lr_scheduler=lambda optimizer: Scheduler(optimizer, "cosine(warmup=10%, total=16)"),
    training_data=DATA,
    config={"train_batch_size": 16, "gradient_accumulation_steps": 2},
)
for batch in loader:
    engine.backward(
        engine(**{key: value.to(engine.device) for key, value in batch.items()})["loss"]
    )
    engine.step()
print("final rate:", scheduler.get_last_lr()[0])
