"""The schedulers whose rate can change with the epoch. Epochs count from 1."""

from __future__ import annotations

import ast
import math
import re
from bisect import bisect_left
from collections.abc import Mapping

from lrplan.libraries import kit
from lrplan.libraries.fairseq._options import MaxUpdate, Rates, all_rates

_MAX_TABLE_TEXT = 50_000


class _Epochs:
    """Converts epochs to steps. If their length is unknown, the whole run counts as epoch 1."""

    def __init__(self, span: kit.Span, *, matter: bool) -> None:
        self.missing: tuple[str, ...] = ()
        try:
            self.length = span.steps_per_epoch(math.ceil) if matter else kit.MAX_STEP + 1
        except kit.UnresolvedError as error:
            self.length = kit.MAX_STEP + 1
            self.missing = error.needs

    def start(self, epoch: int) -> int:
        return min(max(epoch - 1, 0) * self.length, kit.MAX_STEP + 1)

    def steps(self, by_epoch: Mapping[int, float]) -> dict[int, float]:
        starts = {self.start(epoch): value for epoch, value in sorted(by_epoch.items())}
        return {step: value for step, value in starts.items() if step <= kit.MAX_STEP}

    def finish(self, curve: kit.Curve, *lengths: float) -> kit.Curve:
        return curve.replace(
            missing_facts=self.missing, horizon=kit.first_length(*lengths)
        ).with_notes(
            self.missing
            and "The rate changes with the epoch. Without steps_per_epoch, "
            "this is epoch 1 throughout."
        )


def _levels(by_step: Mapping[int, float]) -> kit.Curve:
    return kit.levels(list(by_step), list(by_step.values()), max(by_step.values()))


@kit.register("fairseq.fixed")
def fixed(
    span: kit.Span,
    *,
    lr: Rates,
    force_anneal: int | None = None,
    lr_shrink: kit.Rate = 0.1,
    warmup_updates: int = 0,
    max_update: MaxUpdate = 0,
) -> kit.Curve:
    """Use one entry of `lr` in each epoch. From `force_anneal` on, multiply by `lr_shrink`."""
    rates = all_rates(lr)
    steps = warmup_updates
    epochs = _Epochs(span, matter=len(rates) > 1 or force_anneal is not None)
    curve = _levels(epochs.steps(dict(enumerate(rates, 1))))
    if force_anneal is not None and (start := epochs.start(force_anneal)) <= kit.MAX_STEP:
        first = rates[-1] * lr_shrink ** max(1, 2 - force_anneal)
        annealed = kit.Repeat(kit.Const(first), kit.Every(epochs.length), lr_shrink).after(start)
        curve = kit.join_phases((None, start, curve), (kit.DECAY, None, annealed), peak=curve.peak)
    rise = kit.Combine("*", curve.node, kit.Ramp(1 / max(steps, 1), 1.0, steps - 1))
    curve = kit.join_phases(
        (kit.WARMUP, steps, rise), (None, None, curve), peak=curve.peak, floor=curve.floor
    )
    return epochs.finish(curve, max_update).with_notes(
        steps > 0
        and "The warm-up starts at 1/warmup_updates of the rate, and reaches it one update early.",
        force_anneal is None
        and lr_shrink != 0.1
        and kit.mistake(
            "no-effect",
            "lr_shrink",
            "lr_shrink has no effect without force_anneal. Set both, or neither.",
        ),
    )


@kit.register("fairseq.polynomial_decay")
def polynomial_decay(
    span: kit.Span,
    *,
    lr: Rates,
    warmup_updates: int = 0,
    force_anneal: int | None = None,
    end_learning_rate: kit.Rate = 0.0,
    power: kit.Rate = 1.0,
    total_num_update: kit.Total[float] | None = None,
    max_update: MaxUpdate = 0,
) -> kit.Curve:
    """Linear warm-up from 0, then `(1 - x) ** power` down to `end_learning_rate`."""
    rates = all_rates(lr)
    steps = warmup_updates
    total = max_update if total_num_update is None else total_num_update
    kit.require(total > 0, "polynomial_decay needs total_num_update or max_update above 0.")

    def shape(peak: float, floor: float) -> kit.Curve:
        fall = kit.Ramp(peak, floor, max(total - steps, 1e-9), kit.Polynomial(power)).after(steps)
        return kit.join_phases(
            (kit.WARMUP, steps, kit.Ramp(0.0, peak, steps)),
            (kit.DECAY, max(math.ceil(total), steps + 1), fall),
            (kit.FLOOR, None, kit.Const(floor)),
            peak=peak,
            floor=floor,
        )

    epochs = _Epochs(span, matter=len(rates) > 2 or force_anneal is not None)
    peaks = dict(enumerate(rates[1:] or rates, 1))
    curve = shape(peaks[1], end_learning_rate)
    if len(peaks) > 1 or force_anneal is not None:
        # The curve is linear in its peak, so any epoch's is `base + peak * gain`.
        base = shape(0.0, end_learning_rate).node
        gain = shape(1.0, 0.0).node
        if force_anneal is not None:
            first = max(force_anneal, 1)
            last = math.ceil(max(total, steps + 1) / epochs.length)
            if last - first > kit.MAX_ENTRIES:
                raise kit.ScheduleError(
                    f"force_anneal is limited to {kit.MAX_ENTRIES:,} epochs.", key="force_anneal"
                )
            peaks = {epoch: peak for epoch, peak in peaks.items() if epoch < first}
            peak = peaks[max(peaks)] if peaks else rates[0]
            for epoch in range(first, last + 1):
                opens = epochs.start(epoch)
                peak = peaks[epoch] = kit.value_at(base, opens) + peak * kit.value_at(gain, opens)
        by_epoch = _levels(epochs.steps(peaks))
        node = kit.Combine("+", base, kit.Combine("*", by_epoch.node, gain))
        curve = curve.replace(
            node=node,
            peak=max(curve.peak, by_epoch.peak),
            breakpoints=(*curve.breakpoints, *by_epoch.breakpoints),
        )
    return epochs.finish(curve, max_update, total).with_notes(
        len(rates) > 1
        and rates[0] != rates[1]
        and kit.mistake(
            "no-effect",
            "lr",
            "The first entry of lr is skipped: epoch 1 uses the second. Repeat the first.",
        ),
        set(peaks.values()) == {end_learning_rate}
        and kit.mistake(
            "flat-decay",
            "end_learning_rate",
            "end_learning_rate equals lr, so the rate never decays. Lower it.",
        ),
        force_anneal is not None
        and "From force_anneal on, each epoch's peak is the rate that it opens on, "
        "so the decay compounds.",
    )


@kit.register("fairseq.manual")
def manual(
    span: kit.Span,
    *,
    lr: Rates,
    epoch2lr: str = "{}",
    update2lr: str = "{}",
    max_update: MaxUpdate = 0,
) -> kit.Curve:
    """Take the rate from `update2lr`, and before that table's first entry from `epoch2lr`."""
    by_epoch, by_update = _table("epoch2lr", epoch2lr), _table("update2lr", update2lr)
    epochs = _Epochs(span, matter=any(epoch > 1 for epoch in by_epoch))
    rates = {0: by_update.get(1, all_rates(lr)[0])} | epochs.steps(by_epoch)
    takeover = min(by_update, default=kit.MAX_STEP + 1)
    curve = _levels({step: value for step, value in rates.items() if step < takeover} | by_update)
    overridden = f"From update {takeover} on, update2lr overrides epoch2lr. Use one table."
    lost = takeover <= 1 or any(step >= takeover for step in epochs.steps(by_epoch))
    return epochs.finish(curve, max_update).with_notes(
        "-" in epoch2lr + update2lr and "A rate stays in force after its range ends.",
        by_epoch
        and by_update
        and (kit.mistake("no-effect", "epoch2lr", overridden) if lost else overridden),
    )


def _table(name: str, text: str) -> dict[int, float]:
    """Read a text such as `{'1,2': a, '3-5': b}` as a sorted table of where each rate starts."""
    kit.require(
        len(text) <= _MAX_TABLE_TEXT, f"{name} is over {_MAX_TABLE_TEXT:,} characters.", key=name
    )
    try:
        entries = ast.literal_eval(text.replace(" ", ""))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        entries = None
    example = "Write it like \"{'1,2': 1e-3, '3-5': 1e-4}\"."
    kit.require(
        isinstance(entries, dict), f"{name}={kit.brief(text)} is not a dict. {example}", key=name
    )
    ranges: list[tuple[int, int, float]] = []
    for key, value in entries.items():
        kit.require(
            isinstance(key, str),
            f"{name} has the unquoted key {kit.brief(key)}. {example}",
            key=name,
        )
        number = kit.rate(f"{name}[{kit.brief(key)}]", value)
        if match := re.fullmatch(r"(\d{1,15})-(\d{1,15})", key, re.ASCII):
            ranges.append((int(match[1]), int(match[2]), number))
        elif re.fullmatch(r"\d{1,15}(,\d{1,15})*", key, re.ASCII):
            ranges += [(int(entry), int(entry), number) for entry in key.split(",")]
        else:
            raise kit.RefusalError(
                f"{name} has the key {kit.brief(key)}, which is no list or range. {example}",
                key=name,
            )
    # Ranges can be huge, so only their edges are kept, and 1, which also stands for step 0.
    edges = sorted({1, *(edge for low, high, _ in ranges for edge in (low, high + 1))})
    table: dict[int, float] = {}
    for low, high, number in ranges:
        table |= dict.fromkeys(
            edges[bisect_left(edges, low) : bisect_left(edges, high + 1)], number
        )
    return dict(sorted(table.items()))
