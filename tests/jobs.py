"""One tiny training job in each trainer. Its only weight has a unit gradient, so each update
moves it by the rate applied. Run as a script, it writes those moves for its rank.
"""

import json
import os
import sys
from pathlib import Path

import torch
from torch.utils.data import DataLoader

import lrplan as lp
from lrplan.adapters.torch import Scheduler

BATCH, ACCUMULATION = 2, 2
IN_TOKENS = lp.cosine(0.5, warmup="25%", floor="10%").over(lp.Run("640 tokens", seq_len=4))


def samples(count):
    return [{"x": torch.zeros(1), "labels": torch.zeros(1)} for _ in range(count)]


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))

    def forward(self, x, labels=None):
        return {"loss": self.weight.sum() + x.sum()}


def recording(model, moves, **options):
    """An SGD that appends to `moves` whenever it changes or could change the weight."""
    optimizer, before = torch.optim.SGD(model.parameters(), lr=1.0, **options), []
    weight = next(model.parameters())
    optimizer.register_step_pre_hook(lambda *_: before.append(weight.item()))
    optimizer.register_step_post_hook(lambda *_: moves.append(before.pop() - weight.item()))
    return optimizer


def ddp(folder, stop, moves):
    import torch.distributed.checkpoint as dcp
    from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

    torch.distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(Model())
    optimizer = recording(model, moves)
    size = BATCH * ACCUMULATION * torch.distributed.get_world_size()
    scheduler = Scheduler(optimizer, IN_TOKENS.over(lp.Run(batch_size=size)))

    def state():
        updates, (weights, settings) = len(moves), get_state_dict(model, optimizer)
        del moves[updates:]  # torch takes an empty step to lay the optimizer's state out.
        return {"model": weights, "optimizer": settings, "scheduler": scheduler}

    if (folder / "saved").exists():
        dcp.load(saved := state(), checkpoint_id=folder / "saved")
        set_state_dict(
            model, optimizer, model_state_dict=saved["model"], optim_state_dict=saved["optimizer"]
        )
        moves.clear()
    while scheduler.last_epoch < stop:
        model(torch.zeros(1))["loss"].backward()
        optimizer.step(), optimizer.zero_grad(), scheduler.step()
    dcp.save(state(), checkpoint_id=folder / "saved")


def plateau(folder, stop, moves):
    """Alone, rank 0 would never cut and rank 1 always. Their mean stalls once."""
    torch.distributed.init_process_group("gloo")
    model = Model()
    optimizer = recording(model, moves)
    scheduler = Scheduler(optimizer, "constant(1)", plateau=lp.Plateau(factor=0.5, patience=0))
    for losses in [(9, 1), (7, 2), (6, 4), (1, 5), (0, 5)]:
        model(torch.zeros(1))["loss"].backward()
        optimizer.step(), optimizer.zero_grad(), scheduler.step()
        scheduler.observe(torch.tensor(losses[torch.distributed.get_rank()]))


def accelerate(folder, stop, moves, plain=False):
    from accelerate import Accelerator

    from lrplan.adapters.accelerate import prepare

    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=ACCUMULATION)
    parts = (model := Model()), recording(model, moves), DataLoader(samples(800), BATCH)
    if plain:
        scheduler = Scheduler(parts[1], "linear(1, total=100)")
        model, optimizer, loader, scheduler = accelerator.prepare(*parts, scheduler)
    else:
        model, optimizer, loader = accelerator.prepare(*parts)
        scheduler = prepare(accelerator, optimizer, IN_TOKENS, dataloader=loader)
    if (folder / "saved").exists():
        accelerator.load_state(folder / "saved")
    for batch in loader:
        with accelerator.accumulate(model):
            accelerator.backward(model(**batch)["loss"])
            optimizer.step(), scheduler.step(), optimizer.zero_grad()
        if scheduler.last_epoch == stop:
            break
    accelerator.save_state(folder / "saved")


def plain_prepare(folder, stop, moves):
    accelerate(folder, stop, moves, plain=True)


def stock_under_accelerate(folder, stop, moves):
    """The usual mistake: a total in updates, for a scheduler that is stepped for each process."""
    from accelerate import Accelerator

    accelerator, model = Accelerator(cpu=True), Model()
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer := recording(model, moves), 1, 0, stop)
    model, optimizer, scheduler = accelerator.prepare(model, optimizer, scheduler)
    for _ in range(stop):
        accelerator.backward(model(torch.zeros(1))["loss"])
        optimizer.step(), scheduler.step(), optimizer.zero_grad()


def hf_trainer(folder, moves, kind=None, data=40, **arguments):
    from transformers import Trainer, TrainingArguments

    arguments = {
        "per_device_train_batch_size": BATCH,
        "gradient_accumulation_steps": ACCUMULATION,
        "max_grad_norm": 0,
        "logging_steps": 1,
        "save_steps": 5,
        "use_cpu": True,
        "disable_tqdm": True,
        "report_to": "none",
    } | arguments
    return (kind or Trainer)(
        model := Model(),
        TrainingArguments(str(folder), **arguments),
        train_dataset=samples(data),
        eval_dataset=samples(2),
        optimizers=(recording(model, moves), None),
    )


def hf(folder, stop, moves):
    from lrplan.adapters.hf import attach

    attach(trainer := hf_trainer(folder, moves, max_steps=stop), IN_TOKENS)
    trainer.train(resume_from_checkpoint=any(folder.glob("checkpoint-*")))


def lightning_fit(
    folder, moves, schedule, *, data=40, resume=None, module=None, options=(), **more
):
    import lightning as L

    from lrplan.adapters.lightning import configure

    class Module(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = Model()

        def training_step(self, batch):
            self.log("flat", 1.0, on_epoch=True, batch_size=BATCH)
            # Lightning divides by the accumulation even in an epoch's last, shorter update.
            batches, group = self.trainer.num_training_batches, self.trainer.accumulate_grad_batches
            alone = self.trainer.is_last_batch and batches % group == 1
            return self.model(**batch)["loss"] * (group if alone else 1)

        def validation_step(self, batch):
            self.log("val_loss", 1.0, batch_size=BATCH)

        def configure_optimizers(self):
            return configure(self, recording(self.model, moves), schedule, **dict(options))

    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    settings = {"accelerator": "cpu", "accumulate_grad_batches": ACCUMULATION, **quiet} | more
    trainer = L.Trainer(default_root_dir=folder, **settings)
    loaders = DataLoader(samples(data), BATCH), DataLoader(samples(2), BATCH)
    trainer.fit(module(Module)() if module else Module(), *loaders, ckpt_path=resume)
    return trainer


def lightning(folder, stop, moves):
    saved, devices = next(folder.glob("checkpoints/*"), None), int(os.environ["WORLD_SIZE"])
    lightning_fit(
        folder, moves, IN_TOKENS, resume=saved, max_steps=stop, devices=devices, strategy="ddp"
    )


def deepspeed(folder, stop, moves):
    import deepspeed

    config = {"train_micro_batch_size_per_gpu": BATCH, "gradient_accumulation_steps": ACCUMULATION}
    size = BATCH * ACCUMULATION * int(os.environ["WORLD_SIZE"])
    deepspeed.init_distributed("gloo")
    engine, *_ = deepspeed.initialize(
        model=(model := Model()),
        optimizer=recording(model, moves),
        lr_scheduler=lambda o: Scheduler(o, IN_TOKENS.over(lp.Run(batch_size=size))),
        config=config,
    )
    if (folder / "latest").exists():
        engine.load_checkpoint(str(folder))
    while engine.global_steps < stop:
        engine.backward(engine(torch.zeros(1))["loss"])
        engine.step()
    engine.save_checkpoint(str(folder))


if __name__ == "__main__":
    job, folder, stop = globals()[sys.argv[1]], Path(sys.argv[2]), int(sys.argv[3])
    job(folder, stop, moves := [])
    (folder / f"moves-{os.environ['RANK']}.json").write_text(json.dumps(moves))
    if torch.distributed.is_initialized():
        torch.distributed.barrier()
    os._exit(0)  # Tearing gloo down right after a collective can deadlock on the GIL.
