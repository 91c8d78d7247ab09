"""`lrplan show` against the labels of real configs. The labels are model-labelled."""

import json
import re

import pytest
from pytest import approx

import lrplan as lp

LATER = ("cnns-tensorflow1-exponent.yml", "bert-pytorch-pretraining.yml")
FAMILIES = {
    "polynomial": "olynomial",
    "cosine": "osine",
    "tri_stage": "tri_stage",
    "constant": "Constant",
}


def labels(corpus, formats):
    for line in (corpus / "manifest.jsonl").read_text().splitlines():
        entry = json.loads(line)
        if entry["format"] in formats and not entry["file"].endswith(LATER):
            for label in (entry["expect"], *entry["expect"].get("also", [])):
                select = ["--select", label["select"]] if "select" in label else []
                yield [corpus / entry["file"], *select], label


@pytest.mark.parametrize(
    ("format", "count"), [("fairseq", 6), ("graphcore", 5), ("mindformers", 4)]
)
def test_show_agrees_with_the_manifest(corpus, show, format, count):
    cases = list(labels(corpus, [format]))
    assert len(cases) == count
    for source, label in cases:
        shown = show(*source)
        assert FAMILIES[label["family"]] in shown["schedule"].partition("(")[0]
        assert (shown["format"], shown["total"], shown["needs"]) == (
            format,
            label["total_steps"],
            label["needs"],
        )
        assert [shown["peak"], shown["floor"]] == approx([label["peak"], label["floor"]], rel=1e-5)

        shown = show(*source, "--steps-per-epoch", 100, "--at", 0)
        total = label["total_steps"] or 100 * label["total_epochs"]
        warmup = label.get("warmup_steps", 0) + 100 * label.get("warmup_epochs", 0)
        assert (shown["total"], shown["needs"]) == (total, [])
        assert shown["warmup"] == warmup + round(label.get("warmup_ratio", 0) * total)
        assert (shown["highest"] < 0.999 * label["peak"]) == label.get("warmup_overlaps", False)
        if "start" in label:
            assert shown["at"]["0"] == approx(label["start"])


def test_runs_that_end_before_their_decay(corpus, show):
    hubert = show(corpus / "configs/fairseq/hubert-10h-tri-stage-cut-short.yaml")
    assert hubert["final"] / hubert["peak"] == approx(0.49, abs=0.005)
    source = (
        corpus / "configs/graphcore/cnns-tensorflow2.yml",
        "--select",
        "resnet50_mlperf_pod16_bs20",
    )
    resnet = show(*source, "--steps-per-epoch", 667)
    assert resnet["final"] / resnet["peak"] == approx(0.01, abs=0.001)


def test_no_log_is_mistaken_for_a_config(corpus):
    logs = [path for path in (corpus / "logs").rglob("*") if path.is_file()]
    assert len(logs) >= 19
    for path in logs:
        with pytest.raises(lp.ScheduleError, match=re.escape(path.name)):
            lp.load(path)
