"""Time an update of a previewed job, after its first ones: python benchmarks/preview.py."""

import json
import re
import subprocess
import sys
import tempfile
import time

PLAIN_LOOP = """
import sys, time, torch
from torch import nn

layers, width, updates = map(int, sys.argv[1:])
hidden = [nn.Linear(width, width) for _ in range(layers)]
model = nn.Sequential(nn.Flatten(), nn.Linear(3072, width), *hidden, nn.Linear(width, 10))
data = torch.utils.data.TensorDataset(torch.randn(640, 3, 32, 32), torch.zeros(640, dtype=int))
loader = torch.utils.data.DataLoader(data, 64, shuffle=True, num_workers=1)
optimizer = torch.optim.AdamW(model.parameters())
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, updates)
for epoch in range(updates // 10):
    if epoch == 1:
        start = time.perf_counter()
    model.train()
    for images, labels in loader:
        loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        scheduler.step()
        loss.item()
print("seconds each:", (time.perf_counter() - start) / (updates - 10))
"""
TRAINER = """
import sys, time, torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments

class Timer(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        if state.global_step == 10:
            self.start = time.perf_counter()

layers, width, updates = map(int, sys.argv[1:])
model = GPT2LMHeadModel(GPT2Config(n_layer=layers, n_embd=width, n_head=4))
data = [dict.fromkeys(("input_ids", "labels"), torch.ones(32, dtype=int))] * 8000
arguments = TrainingArguments("out", max_steps=updates, report_to="none", use_cpu=True)
Trainer(model, arguments, train_dataset=data, callbacks=[timer := Timer()]).train()
print("seconds each:", (time.perf_counter() - timer.start) / (updates - 10))
"""
JOBS = {
    "a plain loop": (PLAIN_LOOP, 100_000, 0.3e-3, {"0.1M": (1, 32), "108M": (100, 1024)}),
    "the Trainer": (TRAINER, 10_000, 2e-3, {"1.7M": (1, 32), "124M": (12, 768)}),
}
"""Each script, its updates, the limit for one of them, and its models by their parameters."""


def preview(script: str, *arguments: int) -> tuple[float, float]:
    """Return the seconds that one update takes, and those of the whole command."""
    job = sys.executable, "-c", script, *map(str, arguments)
    command = sys.executable, "-m", "lrplan", "trace", "--preview", "--json", "--", *job
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    whole = time.perf_counter() - start
    if json.loads(done.stdout)["observed_steps"] != arguments[-1]:
        sys.exit("The loop was not seen whole within the default time.")
    return float(re.findall(r"seconds each: (\S+)", done.stderr)[0]), whole


if __name__ == "__main__":
    missed = False
    for name, (script, updates, limit, models) in JOBS.items():
        times = []
        for size, shape in models.items():
            each, whole = preview(script, *shape, updates)
            times.append(each)
            missed |= each > limit
            print(
                f"{name}, {size} parameters: {each * 1e3:.3f} ms an update "
                f"(limit {limit * 1e3:g}), {updates:,} updates in {whole:.0f} s"
                f"{' MISSED' * (each > limit)}"
            )
        print(f"{name}, large / small: {times[1] / times[0]:.2f}")
    sys.exit(missed)
