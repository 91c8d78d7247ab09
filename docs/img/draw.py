"""Redraw the manual's pictures, the gallery's from their captions: python docs/img/draw.py."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

import lrplan as lp
from lrplan.cli import main

HERE = Path(__file__).parent
CARD = re.compile(r"\(img/(.+\.svg)\)\s+`(.+)`")
EDIT = re.compile(r"\.(?:extend|cooldown|switch|scale|new_stage)\(")


def card(path: Path, text: str) -> None:
    """Draw a schedule, and for an edit also the schedule that it changes."""
    figure, ax = plt.subplots(figsize=(3.6, 1.9), layout="constrained")
    before, *edited = EDIT.split(text)
    lp.parse(text).over(1000).plot(ax)
    if edited:
        lp.parse(before).plot(ax).lines[-1].set(color="gray", linestyle=":")
        ax.set_xlim(0, 2000)
        ax.get_legend().remove()
    ax.set(xlabel="", ylabel="")
    ax.locator_params(nbins=4)
    figure.savefig(path, metadata={"Title": text})
    plt.close(figure)


def forecast(path: Path) -> None:
    """Draw the tutorial's forecast."""
    logs = map(str, sorted((HERE.parents[1] / "examples" / "logs").glob("*.csv")))
    calls = (
        "cosine(0.01, warmup=100, floor=10%)",
        "wsd(0.01, warmup=100)",
        "constant(0.01, warmup=100)",
    )
    main(["forecast", *calls, "--steps=3000", f"--plot={path}", "--runs", *logs])


def front_page(path: Path) -> None:
    """Draw the README's plan, and what two changes during the run make of it."""
    plan = "wsd(3e-4, warmup=2k, decay=20%, total=50k)"
    changed = f"{plan}.scale(at=20k, by=0.5).extend(at=30k, total=80k)"
    main(["show", changed, plan, f"--plot={path}"])


def shrink(path: Path) -> None:
    """Drop the metadata, the indentation, and the digits of coordinates that no screen shows."""

    def rounded(attribute: re.Match[str]) -> str:
        return re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.1f}", attribute[0])

    svg = re.sub(r"(?s)<metadata>.*</metadata>|<!DOCTYPE.*?>", "", path.read_text("utf-8"))
    svg = re.sub(r' (?:d|x|y)="[^"]*"', rounded, svg)
    svg = re.sub(r"'DejaVu Sans',[^;\"]*", "sans-serif", svg)
    path.write_text(" ".join(svg.split()).replace("> <", "><") + "\n", "utf-8")


if __name__ == "__main__":
    plt.rcParams |= {"svg.hashsalt": "lrplan", "svg.fonttype": "none"}  # The same file each time.
    for name, text in CARD.findall((HERE.parent / "gallery.md").read_text("utf-8")):
        card(HERE / name, text)
    forecast(HERE / "forecast.svg")
    front_page(HERE / "front-page.svg")
    for path in HERE.glob("*.svg"):
        shrink(path)
