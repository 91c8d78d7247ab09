"""An ordinary loop under Accelerate, which is cooled down in its fourth update, and an export."""

import json
import os
import sys
from pathlib import Path

from accelerate import Accelerator, DataLoaderConfiguration
from jobs import DataLoader, Model, recording, samples
from moves import Moves

from lrplan.adapters.accelerate import prepare
from lrplan.cli import main
from lrplan.steering import _steering


def cool_down():
    if accelerator.is_main_process:
        main(["steer", "run", "--cooldown", "3", "--wait", "0"])


if __name__ == "__main__":
    _steering._PERIOD = 0
    config = DataLoaderConfiguration(dispatch_batches=sys.argv[1] == "dispatched")
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2, dataloader_config=config)
    model = Model()
    moves = Moves(cool_down)
    parts = model, recording(model, moves), DataLoader(samples(40))
    model, optimizer, loader = accelerator.prepare(*parts)
    options = {"dataloader": loader, "epochs": 3, "control": "run"}
    scheduler = prepare(accelerator, optimizer, "linear(1, total=120 samples)", **options)
    for _ in range(3):
        for batch in loader:
            with accelerator.accumulate(model):
                accelerator.backward(model(**batch)["loss"])
                optimizer.step(), scheduler.step(), optimizer.zero_grad()
    Path(f"export-{accelerator.process_index}.json").write_text(json.dumps(moves))
    accelerator.wait_for_everyone()
    os._exit(0)  # Tearing gloo down right after a collective can deadlock on the GIL.
