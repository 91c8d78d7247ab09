"""Edited and resumed schedules, for the tests that compile them in each framework."""

import lrplan as lp


def _plan(batch):
    run = lp.Run(batch_size=f"{batch} tokens")
    return lp.wsd(1.0, warmup="1k tokens", decay="50%", total="10k tokens").over(run)


_STAGE = lp.cosine(0.5, warmup="500 tokens", total="3k tokens")

EDITED = {
    "scale": _plan(100).scale(at=30, by=0.5),
    "scale in the warm-up, blended": _plan(100).scale(at=4, by=2, blend=20),
    "new stage": _plan(100).new_stage(at=70, stage=_STAGE),
    "new stage after the end": _plan(100).new_stage(at=100, stage=_STAGE),
    "extend by more": _plan(100).extend(at=60, total="+5k tokens"),
    "resume": _plan(200).resume(_plan(100), at=60),
    "edits on both sides of a resume": (
        _plan(50)
        .resume(_plan(100).scale(at=20, by=0.5, blend=30), at=40)
        .new_stage(at=90, stage=_STAGE)
        .scale(at=110, by=0.1)
    ),
}
