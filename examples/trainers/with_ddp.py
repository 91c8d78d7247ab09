"""DDP with distributed checkpoints. The second command resumes the first on one process.

torchrun --nproc-per-node 2 examples/trainers/with_ddp.py 20
torchrun --nproc-per-node 1 examples/trainers/with_ddp.py
"""

import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from toy import DATA, Model

import lrplan as lp
from lrplan.adapters.torch import Scheduler

SAVED = Path("runs/ddp")

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(Model())
optimizer = torch.optim.AdamW(model.parameters(), lr=0.1)
run = lp.Run("640 samples", batch_size=8 * dist.get_world_size())
scheduler = Scheduler(optimizer, lp.cosine(warmup="10%").over(run))


def state() -> dict:
    """Gather what a checkpoint holds. The scheduler goes in as it is."""
    weights, moments = get_state_dict(model, optimizer)
    return {"model": weights, "optimizer": moments, "scheduler": scheduler}


if SAVED.exists():
    dcp.load(saved := state(), checkpoint_id=SAVED)
    set_state_dict(
        model, optimizer, model_state_dict=saved["model"], optim_state_dict=saved["optimizer"]
    )

torch.manual_seed(scheduler.last_epoch * 1000 + dist.get_rank())
for _ in range(
    scheduler.last_epoch, int(sys.argv[1]) if sys.argv[1:] else scheduler.schedule.total
):
    batch = torch.utils.data.default_collate([DATA[i] for i in torch.randint(len(DATA), (8,))])
    model(**batch)["loss"].backward()
    optimizer.step()
    scheduler.step()
    optimizer.zero_grad()

dcp.save(state(), checkpoint_id=SAVED)
if dist.get_rank() == 0:
    print("final rate:", scheduler.get_last_lr()[0])
dist.barrier()
dist.destroy_process_group()
