"""The Hugging Face Trainer: python examples/trainers/with_hf.py."""

from toy import DATA, Model
from transformers import Trainer, TrainingArguments

from lrplan.adapters.hf import attach

args = TrainingArguments("runs/hf", num_train_epochs=3, logging_steps=12, save_strategy="no")
trainer = Trainer(Model(), args, train_dataset=DATA)
attach(trainer, "cosine(0.1, warmup=0.5 epochs)")
trainer.train()
print("final rate:", trainer.lr_scheduler.get_last_lr()[0])
