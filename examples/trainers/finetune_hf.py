"""Fine-tune a language model, stop it, extend it and cool it down, with the Trainer.

    python examples/trainers/finetune_hf.py [MODEL]
    lrplan diff runs/finetune/checkpoint-110/schedule.json runs/finetune

MODEL is a name on the Hugging Face Hub, or a folder. The default is distilgpt2.
"""

import sys
from dataclasses import dataclass
from pydoc_data.topics import topics
from typing import Any

import torch
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    Trainer,
    TrainerCallback,
    TrainingArguments,
)

import lrplan as lp
from lrplan.adapters.hf import attach

MODEL = sys.argv[1] if len(sys.argv) > 1 else "distilbert/distilgpt2"

tokens = AutoTokenizer.from_pretrained(MODEL)(" ".join(topics.values()), verbose=False).input_ids
DATA = [{"input_ids": ids, "labels": ids} for ids in torch.tensor(tokens).split(16)[:-1]]


@dataclass
class Interrupt(TrainerCallback):
    """Stands in for a job that reaches its time limit."""

    step: int

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Save and stop."""
        if state.global_step == self.step:
            control.should_save = control.should_training_stop = True


def train(schedule: lp.Schedule, max_steps: int, stop: int, *, resume: bool = True) -> None:
    """Train on Python's manual."""
    args = TrainingArguments(
        "runs/finetune",
        learning_rate=1e-4,
        max_steps=max_steps,
        per_device_train_batch_size=2,
        logging_steps=2,
        eval_strategy="steps",
        eval_steps=10,
    )
    model = AutoModelForCausalLM.from_pretrained(MODEL)
    trainer = Trainer(
        model, args, train_dataset=DATA[8:], eval_dataset=DATA[:8], callbacks=[Interrupt(stop)]
    )
    attach(trainer, schedule, on_change="continue")
    trainer.train(resume_from_checkpoint=resume)
    print(f"step {trainer.state.global_step}: {trainer.lr_scheduler.schedule}")


plan = lp.cosine(warmup="10%")
train(plan, max_steps=100, stop=40, resume=False)
train(plan, max_steps=200, stop=90)  # A higher max_steps extends the run, with no jump.
so_far = lp.load("runs/finetune/checkpoint-90/schedule.json")
train(so_far.cooldown(at=90, over=20), max_steps=110, stop=110)
