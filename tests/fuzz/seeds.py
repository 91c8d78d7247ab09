"""Small, sound files of every format, for the fuzzers to spoil."""

import io
import json

CONFIGS = {
    "diffusers": "{pretrained_model_name_or_path: m, learning_rate: 0.1, max_train_steps: 90}",
    "kohya": "{a: {network_module: m, learning_rate: 0.1, lr_scheduler: warmup_stable_decay,"
    " lr_warmup_steps: 0.1, lr_decay_steps: 9, max_train_steps: 90}}",
    "levanter": "{trainer: {num_train_steps: 90}, optimizer: {warmup: 9, decay: 0.2, cycles: 2}}",
    "libai": "{optim: {lr: 0.1}, train: {train_iter: 90, train_epoch: 2, warmup_ratio: 0.1,"
    " scheduler: {_target_: WarmupMultiStepLR, warmup_factor: 0.1, milestones: [0.5]}}}",
    "llama-factory-v1": "{model: m, train_dataset: d, micro_batch_size: 1, cutoff_len: 8}",
    "maxtext": "{steps: 90, learning_rate_schedule_steps: 80, lr_schedule_type: wsd}",
    "megatron": "{a: {--lr: 0.1, --train-iters: 90, --global-batch-size: 8,"
    " --step-lr-rescale-schedule: '0:0.5,80:1'}}",
    "megatron-swift": "{model: m, dataset: d, global_batch_size: 8, lr: 0.1, num_train_epochs: 2}",
    "mlx-lm": "{iters: 90, adapter_path: a, lr_schedule: {name: step_decay, warmup: 9,"
    " arguments: [0.1, 0.5, 20]}}",
    "mmengine": "{optim_wrapper: {optimizer: {lr: 0.1}}, train_cfg: {max_iters: 90},"
    " param_scheduler: [{type: LinearLR, by_epoch: false, end: 9},"
    " {type: PolyLR, by_epoch: false}]}",
    "ms-swift": "{model: m, tuner_type: full, num_train_epochs: 2}",
    "nanotron": "{tokens: {train_steps: 90}, optimizer: {learning_rate_scheduler:"
    " {learning_rate: 0.1, lr_warmup_steps: 9, min_decay_lr: 0}}}",
    "nemo": "{trainer: {max_steps: 90}, model: {optim: {lr: 0.1, sched: {name: NoamHoldAnnealing,"
    " warmup_steps: 9, hold_ratio: 0.1, decay_rate: 1}}}}",
    "paddledetection": "{epoch: 9, LearningRate: {base_lr: 0.1, schedulers:"
    " [{name: CosineDecay, max_epochs: 9}, {name: LinearWarmup, epochs: 1}]}}",
    "speechbrain": "{number_of_epochs: 9,"
    " a: {_tag_: 'new:speechbrain.nnet.schedulers.NoamScheduler',"
    " lr_initial: 0.1, n_warmup_steps: 9}}",
    "ultralytics": "{lr0: 0.1, lrf: 0.1, optimizer: SGD, epochs: 9, warmup_epochs: 1}",
    "verl": "{trainer: {total_training_steps: 90}, actor_rollout_ref: {actor: {optim:"
    " {lr: 0.1, lr_scheduler_type: cosine, lr_warmup_steps_ratio: 0.1}}}}",
    "wenet": "{optim_conf: {lr: 0.1}, scheduler: warmuplr, scheduler_conf: {warmup_steps: 9}}",
    "axolotl": """{base_model: m, sequence_len: 8, learning_rate: 0.1, lr_scheduler: cosine,
        warmup_ratio: 0.1, num_epochs: 2, max_steps: 90, cosine_min_lr_ratio: 0.1,
        cosine_constant_lr_ratio: 0.8, deepspeed: zero.json}""",
    "axolotl one-cycle": """{base_model: m, sequence_len: 8, learning_rate: 0.1, max_steps: 90,
        lr_scheduler: one_cycle, warmup_steps: 9, lr_scheduler_kwargs: {div_factor: 5}}""",
    "deepspeed": """{train_batch_size: 8, optimizer: {params: {lr: 0.1}}, scheduler: {
        type: WarmupDecayLR,
        params: {warmup_max_lr: auto, warmup_num_steps: 9, total_num_steps: 90}}}""",
    "detectron2": """{_BASE_: base.yaml, SOLVER: {BASE_LR: 0.1, MAX_ITER: 90, STEPS: '(30, 60)',
        GAMMA: 0.5, LR_SCHEDULER_NAME: WarmupMultiStepLR, REFERENCE_WORLD_SIZE: 8}}""",
    "fairseq": """{optimization: {lr: [0.1], max_update: 90, max_epoch: 3, stop_min_lr: 0.001},
        lr_scheduler: {_name: tri_stage, phase_ratio: '(0.1, 0.4, 0.5)'}}""",
    "fairseq groups": """{optimization: {max_update: 90}, lr_scheduler: pass_through,
        defaults: [{override lr_scheduler: fixed}], optimizer: {groups: {default: {lr_float: 0.1,
        lr_scheduler: {_name: manual, update2lr: {'9': 0.01}}}}}}""",
    "gpt_neox": """{optimizer: {type: Adam, params: {lr: 0.1}}, train-iters: 90, warmup: 0.1,
        lr_decay_style: cosine, lr_decay_iters: 80, min_lr: 0.01, use_mup: true}""",
    "graphcore bert": """{a: {lr_warmup: 0.1, lr_schedule: linear, learning_rate: 0.1,
        training_steps: 90, layers_per_ipu: [1]}}""",
    "graphcore tf1": """{a: {model: resnet, dataset: imagenet, base_learning_rate_exponent: -8,
        epochs: 9, lr_schedule: stepped, learning_rate_schedule: '0.3,0.6', replicas: 2,
        learning_rate_decay: 0.5, warmup_epochs: 1, iterations: 90}}""",
    "graphcore tf2": """{a: {lr-schedule: cosine, num-epochs: 9, global-batch-size: 8,
        lr-schedule-params: {initial_learning_rate: 0.1, epochs_to_total_decay: 9},
        lr-warmup-params: {warmup_mode: shift, warmup_epochs: 1}, micro-batch-size: 2,
        weight-updates-per-epoch: 10, lr-staircase: true}}""",
    "hf_args": """{args: {learning_rate: 0.1, lr_scheduler_type: cosine_with_min_lr, max_steps: 90,
        num_train_epochs: 2, warmup_steps: 9, warmup_ratio: 0.1,
        lr_scheduler_kwargs: {min_lr: 0.01}}}""",
    "hydra": """{defaults: [base, {optimizer@opt: adam}, _self_], n: 90,
        trainer: {max_steps: '${n}'},
        model: {interval: step, optimizer: {_target_: torch.optim.SGD, lr: 0.1}, scheduler: {
        _target_: torch.optim.lr_scheduler.CosineAnnealingLR, T_max: 90, _partial_: true}}}""",
    "hydra nested": """{optimizer: {_target_: torch.optim.SGD, lr: 0.1}, max_epochs: 9, scheduler: {
        _target_: torch.optim.lr_scheduler.SequentialLR, milestones: [3], schedulers: [
        {_target_: torch.optim.lr_scheduler.LinearLR, total_iters: 3},
        {_target_: torch.optim.lr_scheduler.StepLR, step_size: 2}]}}""",
    "lightning_cli": """{seed_everything: 1, trainer: {max_epochs: 9, max_steps: -1},
        optimizer: {class_path: torch.optim.SGD, init_args: {lr: 0.1}},
        lr_scheduler: {class_path: MultiStepLR, init_args: {milestones: [3, 6], gamma: 0.5}}}""",
    "litgpt": """{out_dir: o, devices: 2, optimizer: {class_path: AdamW, init_args: {lr: 0.1}},
        train: {lr_warmup_steps: 9, global_batch_size: 8, micro_batch_size: 2, max_tokens: 9000,
        max_seq_length: 8, min_lr: 0.01}}""",
    "litgpt finetuning": """{checkpoint_dir: c, optimizer: AdamW,
        train: {lr_warmup_steps: 9, epochs: 2, max_steps: 90, min_lr: 0.01}}""",
    "llama_factory": """{finetuning_type: lora, stage: sft, learning_rate: 0.1, max_steps: 90,
        lr_scheduler_type: warmup_stable_decay, warmup_ratio: 0.1, num_train_epochs: 2}""",
    "llm_foundry": """{optimizer: {lr: 0.1}, max_duration: 9000tok, global_train_batch_size: 8,
        max_seq_len: 8, scheduler: {name: cosine_with_warmup, t_warmup: 9ba, alpha_f: 0.1}}""",
    "lrplan": "{schedule: 'cosine(0.1, warmup=9)', run: {length: 2 epochs, steps_per_epoch: 45}}",
    "mindformers": """{runner_config: {epochs: 2, batch_size: 4}, lr_scale: true,
        use_parallel: true,
        lr_scale_factor: 8, parallel_config: {data_parallel: 2}, optimizer: {learning_rate: 0.2},
        lr_schedule: {type: CosineWithWarmUpLR, learning_rate: 0.1, warmup_steps: 9,
        total_steps: 90}}""",
    "olmo": """{optimizer: {learning_rate: 0.1}, max_duration: 9000T, global_train_batch_size: 8,
        model: {max_sequence_length: 8}, stop_at: 50,
        scheduler: {name: cosine_with_warmup, units: tokens, t_warmup: 900, alpha_f: 0.1}}""",
    "timm": """{sched: cosine, lr_base: 0.1, lr_base_size: 8, batch_size: 4, world_size: 2,
        opt: sgd, epochs: 9, warmup_epochs: 1, cooldown_epochs: 1, lr_cycle_limit: 2,
        lr_cycle_mul: 2,
        lr_cycle_decay: 0.5, lr_k_decay: 1, min_lr: 0.001, sched_on_updates: false}""",
    "timm steps": """{sched: multistep, lr: 0.1, epochs: 9, warmup_epochs: 1, decay_rate: 0.5,
        decay_milestones: [3, 6], warmup_prefix: true, lr_noise: [0.5]}""",
    "torchtitan": """{model: {flavor: f}, optimizer: {lr: 0.1}, training: {steps: 90},
        lr_scheduler: {warmup_steps: 9, decay_ratio: 0.5, decay_type: sqrt, lr_min: 0.1}}""",
    "torchtune": """{optimizer: {_component_: torch.optim.SGD, lr: 0.1}, epochs: 2,
        max_steps_per_epoch: 45, lr_scheduler: {num_warmup_steps: 9, num_cycles: 0.5,
        _component_: torchtune.training.get_cosine_schedule_with_warmup}}""",
    "torchtune ppo": """{optimizer: {_component_: torch.optim.SGD, lr: 0.1}, ppo_epochs: 2,
        num_steps: 90, batch_size: 4, ppo_batch_size: 2}""",
}
INCLUDED = {"base.yaml": "SOLVER: {WEIGHT_DECAY: 0.1}\n"}

ANCHORS = """\
shared: &shared {learning_rate: &lr 0.1, warmup_steps: 9}
more: &more {<<: *shared, max_steps: !!int "90"}
<<: [*more, *shared]
lr_scheduler_type: cosine
note: |
  *lr is the peak
"""
TOML = """\
[model]
flavor = "f"
[optimizer]
lr = 1e-1  # the peak
[training]
steps = 9_0
[lr_scheduler]
warmup_steps = 9
"decay_type" = '''cosine'''
"""
SCRIPTS = [
    """#!/bin/bash
LR=${LR:-1e-1}; ARGS=(--warmup_ratio 0.1 --max_steps=90)
for seed in 1 2; do N=$((seed + 1)); done
cat <<END > notes.txt
$LR
END
torchrun --nproc_per_node 2 train.py --learning_rate $LR "${ARGS[@]}" \\
  --lr_scheduler_type cosine_with_min_lr --lr_scheduler_kwargs '{"min_lr": 0.01}' 2>&1 | tee log
""",
    """CMD="python pretrain.py --lr 0.1 --min-lr 0.01 --train-samples 900 --lr-warmup-samples 90"
CMD+=" --lr-decay-style cosine --global-batch-size 8 --rampup-batch-size 2 2 100 --seq-length 8"
eval $CMD
""",
    """python pretrain.py --lr 0.1 --train-iters 90 --lr-decay-iters 80 --lr-warmup-fraction 0.1 \\
  --lr-decay-style WSD --lr-wsd-decay-iters 9 --lr-wsd-decay-style cosine --global-batch-size 8
""",
    """python pretrain.py --lr 0.1 --train-iters 90 --train-tokens 9000 --lr-decay-tokens 8000 \\
  --lr-warmup-tokens 900 --lr-decay-style cosine --global-batch-size 8 --seq-length 8
""",
    "fairseq-train --lr 0.1 --lr-scheduler cosine --warmup-updates 9 --max-update 90 --t-mult 2",
    "./distributed_train.sh 2 data --sched step --lr-base 0.1 -b 4 --epochs 9 --decay-epochs 2.4",
    "torchrun --nproc_per_node 2 --nnodes 2 train.py --sched wsd --lr-base 0.1 --decay-epochs 9",
]

ROWS = [(n, round(0.1 * min(n / 5, (40 - n) / 35), 6), round(9 / n, 3)) for n in range(1, 31)]


def _lines(pattern, rows=ROWS):
    lines = (pattern.format(n=n, lr=lr, loss=x, e=n // 10, i=n % 10) for n, lr, x in rows)
    return "\n".join(lines) + "\n"


_RECORDS = [{"step": n, "learning_rate": lr, "loss": loss} for n, lr, loss in ROWS]
JSON_LOGS = [
    {"max_steps": 40, "log_history": _RECORDS},
    _RECORDS,
    [[1.5, n, lr] for n, lr, _ in ROWS],
    dict(zip(("step", "lr", "loss"), map(list, zip(*ROWS, strict=True)), strict=True)),
]
LOGS = [
    *(json.dumps(data, indent=1) for data in JSON_LOGS),
    "step,lr,loss\n" + _lines("{n},{lr},{loss}") + _lines("{n},{lr},{loss}", ROWS[20:]),
    "A title\n\nepoch;step;lr\n" + _lines("{e};{i};{lr}").replace(".", ","),
    "epoch\tlr/pg0\tlr/pg1\ttrain/loss\n" + _lines("{n}\t{lr}\t{lr}\t{loss}"),
    "| step | lr |\n|---|---|\n" + _lines("| {n} | {lr} |"),
    "step  lr  loss\n" + _lines("{n}  {lr}  {loss}"),
    '"Step","a - lr","b - lr"\n' + _lines('"{n}","{lr}","{lr}"'),
    "Wall time,Step,Value\n" + _lines("1.5,{n},{lr}"),
    _lines('{{"current_steps": {n}, "total_steps": 40, "lr": {lr}, "loss": {loss}}}'),
    _lines('{{"mode": "train", "epoch": {e}, "iter": {i}, "opt": {{"lr": [{lr}]}}}}'),
    _lines(" iteration {n}/ 40 | learning rate: {lr:.3E} | lm loss: {loss} |"),
    "max_update: 40\n" + _lines("| train_inner | epoch {e}: loss={loss}, num_updates={n}, lr={lr}"),
    _lines("Epoch: [{e}/4] [{i}/10] lr: {lr} loss: {loss}"),
    _lines("10%|#| {n}/40 [00:01]\n{{'loss': {loss}, 'learning_rate': {lr}, 'epoch': 0.{n}}}"),
]


def events(spoil=lambda event: None):
    """Write an event file. `spoil` may change each event first."""
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter
    from tensorboard.util.tensor_util import make_tensor_proto

    writer = RecordWriter(file := io.BytesIO())
    writer.write(Event(file_version="brain.Event:2").SerializeToString())
    for n, lr, loss in ROWS[:8]:
        event = Event(step=n)
        event.summary.value.add(tag="lr", tensor=make_tensor_proto(lr))
        event.summary.value.add(tag="loss", simple_value=loss)
        spoil(event)
        writer.write(event.SerializeToString())
    return file.getvalue()


PYTHON = [
    """
import argparse, math, torch
parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.1)
args = parser.parse_args()
optimizer = torch.optim.SGD([], lr=args.lr)
def rate(n, drops=(3, 6)):
    if n < 2:
        return args.lr * (n + 1) / 2
    return args.lr * 0.5 ** sum([n >= drop for drop in drops]) * (1 + math.cos(n / 9)) / 2
done = 0
for epoch in range(1, 4):
    for i, batch in enumerate(loader):
        for group in optimizer.param_groups:
            group["lr"] = rate(done)
        optimizer.step()
        done += 1
        if done >= 20:
            break
    if done >= 20:
        break
""",
    """
import torch
from torch.optim.lr_scheduler import LambdaLR, SequentialLR, StepLR
optimizer = torch.optim.AdamW([{"params": [], "lr": 0.1}])
parts = [StepLR(optimizer, 2, gamma=0.5), StepLR(optimizer, step_size=3)]
scheduler = SequentialLR(optimizer, parts, [4]) if 1 else LambdaLR(optimizer, lambda n: 1 / (n + 1))
while True:
    optimizer.step()
    scheduler.step()
""",
    """
import dataclasses
from trl import SFTConfig
@dataclasses.dataclass
class Job:
    steps: int = 90
options = {"learning_rate": 1e-3 * 2, **dict(warmup_steps=Job().steps // 10)}
options.update(lr_scheduler_type="cos" + "ine")
SFTConfig("out", max_steps=Job(50).steps, **options)
""",
    """
from mmengine.optim import LinearLR
optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.1))
param_scheduler = [
    dict(type=LinearLR, start_factor=0.1, by_epoch=False, begin=0, end=15),
    dict(type="CosineAnnealingLR", eta_min=0.01, T_max=9),
    dict(type="MultiStepLR", milestones=[2, 5], convert_to_iter_based=True),
]
train_cfg = dict(by_epoch=True, max_epochs=9)
""",
    """
from libai.config import LazyCall as L
optim = optimizer = L(AdamW)(lr=0.1)
train = dict(train_iter=90, train_epoch=2, warmup_ratio=0.1,
    scheduler=L(WarmupMultiStepLR)(warmup_factor=0.1, milestones=[0.5]))
train.scheduler.gamma = 0.5
""",
    """
from detectron2.config import LazyCall as L
optimizer, train = L(SGD)(lr=0.1), dict(max_iter=90)
inner = L(MultiStepParamScheduler)(values=[1.0, 0.1], milestones=[60], num_updates=90)
lr_multiplier = L(WarmupParamScheduler)(scheduler=inner, warmup_length=0.1, warmup_factor=0.01)
""",
    """
import lrplan as lp
s = lp.chain(lp.ramp(0, 0.1, over=5), lp.cosine(0.1, floor="10%") * 0.5).over(90).clip(low=0.01)
""",
]
