"""Redraw the manual's pictures: python docs/img/draw.py."""

from pathlib import Path

import matplotlib.pyplot as plt

import lrplan as lp
from lrplan.cli import main

GALLERY = [
    "cosine(1, warmup=10%, floor=10%)",
    "linear(1, warmup=10%)",
    "wsd(1, warmup=10%, shape=1-sqrt)",
    "inverse_sqrt(1, warmup=10%)",
    "multistep(1, at=[50%, 80%])",
    "exponential(1, floor=1%)",
    "one_cycle(1)",
    "cyclic(1, period=250, shrink=0.7)",
    "cosine(1).repeat(3, grow=2)",
]
EDITS = [
    ("cosine(1, warmup=100)", "extend(at=500, total=2000)"),
    ("wsd(1, warmup=100)", "extend(at=500, total=2000)"),
    ("wsd(1, warmup=100)", "cooldown(at=500, over=200, shape=1-sqrt)"),
    ("cosine(1, warmup=100)", "switch(at=1000, to=wsd(0.5, total=2000), blend=150)"),
]


def save(name: str) -> None:
    """Write the current figure so that an unchanged picture gives an unchanged file."""
    with plt.rc_context({"svg.hashsalt": "lrplan", "svg.fonttype": "none"}):
        plt.savefig(Path(__file__).with_name(name), metadata={"Date": None})


def gallery() -> None:
    """Draw one small picture for each kind of schedule."""
    _, axes = plt.subplots(3, 3, figsize=(10, 6), layout="constrained")
    for text, ax in zip(GALLERY, axes.flat, strict=True):
        lp.parse(text).over(1000).plot(ax).set(xlabel="", ylabel="")
        ax.set_title(text, family="monospace", fontsize=9, pad=18)
    save("gallery.svg")


def edits() -> None:
    """Draw each edit over the schedule that it changes."""
    _, axes = plt.subplots(2, 2, figsize=(10, 5), layout="constrained")
    for (text, edit), ax in zip(EDITS, axes.flat, strict=True):
        lp.parse(f"{text}.over(1000).{edit}").plot(ax)
        lp.parse(text).over(1000).plot(ax).lines[-1].set(color="gray", linestyle=":")
        ax.set(xlabel="", ylabel="", xlim=(0, 2000))
        ax.set_title(f"{text}\n.{edit}", family="monospace", fontsize=9)
    save("edits.svg")


def forecast() -> None:
    """Draw the tutorial's forecast."""
    here = Path(__file__).parent
    logs = map(str, sorted((here.parent.parent / "examples" / "logs").glob("*.csv")))
    calls = (
        "cosine(0.01, warmup=100, floor=10%)",
        "wsd(0.01, warmup=100)",
        "constant(0.01, warmup=100)",
    )
    main(["forecast", *calls, "--steps=3000", f"--plot={here / 'forecast.svg'}", "--runs", *logs])


if __name__ == "__main__":
    gallery()
    edits()
    forecast()
