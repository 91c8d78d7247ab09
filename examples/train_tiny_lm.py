"""Train a tiny byte-level language model on a schedule read from a config.

    python examples/train_tiny_lm.py

Stop it at any moment, even with `kill -9`, and run it again. It continues from its last
checkpoint, and ends with the same log and weights as a run that was never stopped.
"""

import argparse
import csv
from pathlib import Path
from pydoc_data.topics import topics

import torch
from rich.progress import MofNCompleteColumn, Progress
from torch import Tensor, nn

import lrplan as lp
from lrplan.adapters.torch import Scheduler

WIDTH = 64
SAVE_EVERY = 50


class TinyLM(nn.Module):
    """A two-layer causal transformer over bytes."""

    def __init__(self, context: int) -> None:
        super().__init__()
        self.bytes, self.places = nn.Embedding(256, WIDTH), nn.Embedding(context, WIDTH)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, 0.0, batch_first=True, norm_first=True)
            for _ in range(2)
        )
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 256))

    def forward(self, text: Tensor) -> Tensor:
        """Give the logits of each next byte."""
        mask = nn.Transformer.generate_square_subsequent_mask(text.shape[1])
        x = self.bytes(text) + self.places.weight
        for layer in self.layers:
            x = layer(x, mask, is_causal=True)
        return self.head(x)


def batch(text: Tensor, step: int, size: int, context: int) -> tuple[Tensor, Tensor]:
    """Draw a batch that depends on the step alone, so that a resumed run sees the same data."""
    generator = torch.Generator().manual_seed(step)
    starts = torch.randint(len(text) - context, (size, 1), generator=generator)
    windows = text[starts + torch.arange(context + 1)]
    return windows[:, :-1], windows[:, 1:]


def train(schedule: lp.Schedule, out: Path) -> None:
    """Train to the schedule's total, from the checkpoint in `out` if there is one."""
    size, context = schedule.run.batch_size or 16, schedule.run.seq_len or 64
    if schedule.total is None or not isinstance(size, int):
        raise lp.ScheduleError("This example needs a schedule with a length and one batch size.")
    text = torch.tensor(list("".join(topics.values()).encode()))  # Python's language reference
    torch.manual_seed(0)
    model = TinyLM(context)
    optimizer = torch.optim.AdamW(model.parameters())
    scheduler = Scheduler(optimizer, schedule)

    parts = {"model": model, "optimizer": optimizer, "scheduler": scheduler}
    checkpoint, rows = out / "checkpoint.pt", []
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        rows = saved["rows"]
        print(f"Resuming at step {scheduler.last_epoch} from {checkpoint}")

    out.mkdir(parents=True, exist_ok=True)
    bar = Progress(*Progress.get_default_columns(), MofNCompleteColumn())
    with (out / "log.csv").open("w", newline="", buffering=1) as file, bar:
        log = csv.writer(file)
        log.writerows([("step", "lr", "loss"), *rows])
        task = bar.add_task("training", total=schedule.total, completed=scheduler.last_epoch)
        for step in range(scheduler.last_epoch, schedule.total):
            inputs, targets = batch(text, step, size, context)
            loss = nn.functional.cross_entropy(model(inputs).flatten(0, 1), targets.flatten())
            optimizer.zero_grad()
            loss.backward()
            rows.append((step, optimizer.param_groups[0]["lr"], loss.item()))
            optimizer.step()
            scheduler.step()

            log.writerow(rows[-1])
            bar.update(task, advance=1, description=f"lr {rows[-1][1]:.2e}  loss {rows[-1][2]:.3f}")
            if (step + 1) % SAVE_EVERY == 0 or step + 1 == schedule.total:
                draft = checkpoint.with_suffix(".part")  # A kill must not leave half a checkpoint.
                torch.save(
                    {name: part.state_dict() for name, part in parts.items()} | {"rows": rows},
                    draft,
                )
                draft.replace(checkpoint)
    print(f"Loss went from {rows[0][2]:.2f} to {rows[-1][2]:.2f}. The log is {out / 'log.csv'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("config", nargs="?", default=Path(__file__).with_name("tiny_lm.yaml"))
    parser.add_argument("--out", type=Path, default=Path("runs/tiny_lm"), help="folder of the run")
    args = parser.parse_args()
    try:
        train(lp.load(args.config), args.out)
    except lp.ScheduleError as error:
        parser.exit(2, f"{error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "Stopped. Run the same command to resume.\n")
