"""The Hugging Face Trainer: python examples/trainers/with_hf.py."""

from toy import DATA, Model
from transformers import Trainer, TrainingArguments

from lrplan.adapters.hf import attach

args = TrainingArguments("runs/hf", learning_rate=0.1, logging_steps=12, save_strategy="no")
trainer = Trainer(Model(), args, train_dataset=DATA)
attach(trainer, "cosine(warmup=0.5 epochs)")
trainer.train()
print("final rate:", trainer.lr_scheduler.get_last_lr()[0])
