"""Generated training scripts, read by lrplan and really run on torch: right, or refused.

Run this file with a number of scripts to try more of them, and to see the counts.
"""

import contextlib
import random
import sys
import tempfile
import textwrap
import warnings
from collections import Counter
from pathlib import Path

import pytest
from torch.optim.optimizer import register_optimizer_step_pre_hook

import lrplan as lp
from lrplan.sources import SourceOptions, read_file

HELPERS = """
def set_rate(optimizer, rate):
    for group in optimizer.param_groups:
        group["lr"] = rate
def halve(optimizer):
    optimizer.param_groups[0]["lr"] *= 0.5
def advance(stepped):
    stepped.step()
def tune(args):
    args.lr *= 3
    args.epochs -= 1
def add_defaults(parser):
    parser.set_defaults(lr=0.07)
def groups(net):
    return [{"params": [net.weight], "lr": 0.004}, {"params": [net.bias]}]
def add_drop(drops):
    drops.insert(0, 1)
def call(function):
    function()
def doubled(function):
    return lambda *args: 2 * function(*args)
def yes():
    return True
def no():
    return False
class Box:
    def run(self):
        halve(self.item)
"""
START = """
import argparse, math, itertools, sys, types
import torch
from torch.optim import lr_scheduler as schedulers
import near_helpers as near
from far_package import tools as far
net = torch.nn.Linear(1, 1)
loader = torch.utils.data.BatchSampler(range({batches}), 1, False)
val = torch.utils.data.BatchSampler(range(3), 1, False)
drops = [2, 3]
done = 0
parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.1)
parser.add_argument("--epochs", type=int, default={epochs})
parser.add_argument("--resume", default="")
"""
# In each table, the first list holds what ordinary scripts do, and the second what is unusual.
PARSING = (
    [
        "args = parser.parse_args([])",
        "args = parser.parse_args([])\nprint(args, file=sys.stderr) if args.resume else None",
    ],
    [
        "HELPER.add_defaults(parser)\nargs = parser.parse_args([])",
        "parser.set_defaults(**dict(zip(['lr'], [0.3])))\nargs = parser.parse_args([])",
        "if MAYBE: parser.set_defaults(lr=0.3)\nargs = parser.parse_args([])",
        "HELPER.add_defaults(parser.add_argument_group('more'))\nargs = parser.parse_args([])",
        "args = types.SimpleNamespace(**{**vars(parser.parse_args([])), **dict(zip(['lr'], [1]))})",
        "args = parser.parse_args('--lr 0.2'.split())",
        "args = parser.parse_args([])\nHELPER.tune(args)",
        "args = parser.parse_args([])\nHELPER.call(lambda: near.tune(args))",
        "args = parser.parse_args([])\nvars(args).update(zip(['lr'], [0.3]))",
        "args = parser.parse_args([])\nargs.__dict__['lr'] = 0.3",
        "args = parser.parse_args([])\nother = args if MAYBE else parser\nother.lr = 0.3",
        "args = parser.parse_args([])\nfor each in sorted([args]): each.lr = 0.3",
        "args = parser.parse_args([])\n[setattr(args, k, 0.3) for k in 'lr'.split()]",
        "args = parser.parse_args([])\nexec('args.lr = 0.3')",
        "args = parser.parse_args([])\nHELPER.add_drop(drops)",
        "args = parser.parse_args([])\nif MAYBE: drops.append(4)",
        "args = parser.parse_args([])\ntry: int('x'); args.lr = 1\nexcept ValueError: pass",
        "args = parser.parse_args([])\nfor k in [1, 2]:\n    if MAYBE: break\n    args.lr /= 2",
    ],
)
PARAMETERS = (
    [
        "net.parameters()",
        "[p for p in net.parameters() if p.requires_grad]",
        "[{'params': net.parameters(), 'lr': 0.03}]",
    ],
    [
        "HELPER.groups(net)",
        "[{'params': [p], 'lr': 0.02} for p in net.parameters()]",
        "[dict(zip(['params', 'lr'], [net.parameters(), 0.02]))]",
        "(groups := [{'params': net.parameters()}])",
    ],
)
SCHEDULERS = (
    [
        "schedulers.StepLR(opt, 2, 0.5)",
        "schedulers.MultiStepLR(opt, drops, gamma=0.5)",
        "schedulers.CosineAnnealingLR(opt, args.epochs * len(loader))",
        "schedulers.ExponentialLR(opt, 0.9)",
        "schedulers.LinearLR(opt, 0.1, total_iters=len(drops))",
        "schedulers.LambdaLR(opt, lambda n: 1 / (1 + n))",
        "schedulers.OneCycleLR(opt, args.lr, total_steps=200)",
        "schedulers.SequentialLR(opt, [schedulers.ConstantLR(opt, 0.5, 2), "
        "schedulers.ExponentialLR(opt, 0.9)], [2])",
    ],
    [
        "schedulers.CosineAnnealingLR(opt, args.epochs * len(val))",
        "schedulers.CosineAnnealingLR(opt, len(loader) * 1.5)",
        "schedulers.LambdaLR(opt, lambda n: 1 / (1 + done))",
        "schedulers.LambdaLR(opt, lambda n: 1 / (n + drops[-1]))",
        "schedulers.LambdaLR(opt, lambda n: 1 + round(n / 2))",
        "schedulers.MultiplicativeLR(opt, lambda n: 0.9)",
        "schedulers.ChainedScheduler([schedulers.StepLR(opt, 2), schedulers.ConstantLR(opt)])",
        "schedulers.StepLR(opt, 2) if MAYBE else schedulers.StepLR(opt, 3)",
    ],
)
RATES = (
    ["args.lr * 0.5 ** (epoch // 2)", "args.lr / (1 + done)", "rate(done)", "rate(epoch)"],
    [
        "opt.param_groups[0]['lr'] * 0.9",
        "HELPER.doubled(rate)(done)",
        "dropped(epoch)",
        "twice(done)",
    ],
)
FUNCTIONS = """
def rate(n):
    if n < 2:
        return args.lr * (n + 1) / 3
    return args.lr * math.cos(n / 100)
def dropped(n):
    value = args.lr
    for drop in drops:
        if n < drop:
            break
        value /= 2
    return value
@near.doubled
def twice(n):
    return args.lr
"""
ANYWHERE = (
    [
        "opt.zero_grad()",
        "last = opt.param_groups[0]['lr']",
        "state = {'o': opt.state_dict(), 'a': args}",
        "for v in val: net.eval()",
    ],
    [
        "HELPER.halve(opt)",
        "HELPER.set_rate(opt, 0.05)",
        "HELPER.call(lambda: near.halve(opt))",
        "HELPER.advance(sched)",
        "if MAYBE: sched.step()",
        "MAYBE and sched.step()",
        "if done == 3: near.set_rate(opt, 0.01)",
        "if done == 3: args.lr = 0.01",
        "if done > 3: done = 0",
        "done += 1",
        "drops.append(5)",
        "alias = opt if MAYBE else torch.optim.SGD(net.parameters(), 1)\nnear.halve(alias)",
        "box = HELPER.Box()\nbox.item = opt\nbox.run()",
        "for g, r in zip(opt.param_groups, [0.02]): g['lr'] = r",
        "opt.param_groups[-1]['lr'] = 0.02",
        "opt.param_groups[0].update(lr=0.02)",
        "opt.param_groups[0].update(zip(['lr'], [0.02]))",
        "{k: near.halve(o) for k, o in {'a': opt}.items()}",
        "getattr(opt, 'param_groups')[0]['lr'] = 0.02",
        "sched.optimizer.param_groups[0]['lr'] = 0.02",
        "sched.gamma = 0.3",
        "sched.base_lrs[0] = 0.3",
        "sched.last_epoch = 1",
        "sched.load_state_dict({'last_epoch': 1})",
        "if args.resume: opt.load_state_dict(torch.load(args.resume))",
        "saved = opt.state_dict()\nsaved['param_groups'][0]['lr'] = 0.02\n"
        "if MAYBE: opt.load_state_dict(saved)",
        "groups[0]['lr'] = 0.02",
        "extra = schedulers.ConstantLR(opt, 0.5)",
        "opt = torch.optim.SGD(net.parameters(), lr=0.01)",
        "if epoch == 1: loader = val",
        "opt.step()",
        "group = opt.param_groups[0]\ngroup |= {'lr': 0.02}",
        "assert near.halve(opt) is None",
        "text = f'{far.yes()} {near.halve(opt)}'",
        "near.halve(globals()['opt'])",
        "if MAYBE: sys.exit()",
    ],
)
IN_LOOPS = [
    *("if MAYBE: break", "if MAYBE: continue", "if done >= 7: break", "if done == 6: break"),
    *("if epoch == 2: break", "if epoch == 1: continue", "if done % 4 == 3: break"),
    *("if done > 8: sys.exit()", "if epoch > 0 and done > 9: break", "if done < 2: break"),
    "with torch.no_grad():\n    if MAYBE: continue",
    "try: int('x')\nexcept ValueError: continue",
    "for k in [1, 2]: break",
    "if done >= 7: LEAVE",
]
OUTER = (
    ["for epoch in range(args.epochs):", "for epoch in range(1, args.epochs + 1):"],
    [
        "for epoch in [0, 1]:",
        "for epoch in range(0, 7, 2):",
        "while done < 11:",
        "for epoch in val:",
    ],
)
INNER = (
    ["for i, batch in enumerate(loader):", "for i in range(BATCHES):"],
    [
        "for i, batch in zip(range(2), loader):",
        "for i in itertools.islice(range(BATCHES), 99):",
        "for i in range(epoch + 1):",
        "for i, batch in enumerate(list(loader)[:2]):",
        "for i in range(len(loader)):",
    ],
)
UPDATES = (
    [
        "opt.step()",
        "near.advance(opt)",
        "scaler.step(opt)",
        "if MAYBE: scaler.step(opt)\nelse: opt.step()",
    ],
    [
        "far.advance(opt)",
        "if MAYBE: opt.step()",
        "if done > 2: opt.step()",
        "step = opt.step\nstep()",
    ],
)


def indented(lines):
    return textwrap.indent("\n".join(lines), "    ")


class Generator:
    """Writes one script. Most of its choices are ordinary, and a few are not."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.oddness = self.random.choice([0, 0.05, 0.1, 0.2])
        self.steps_per_epoch = self.random.choice([4, 5])
        self.accumulation = self.random.choice([1] * 7 + [2])

    def is_odd(self):
        return self.random.random() < self.oddness

    def pick(self, table):
        return self.random.choice(table[self.is_odd()])

    def extras(self, *, in_loop=True):
        lines = [self.pick(ANYWHERE)] if self.random.random() < 0.5 else []
        return lines + ([self.random.choice(IN_LOOPS)] if in_loop and self.is_odd() else [])

    def loops(self, kind):
        by_hand = [f"near.set_rate(opt, {self.pick(RATES)})"]
        stepping = [self.random.choice(["sched.step()", "if sched is not None: sched.step()"])]
        update = [self.pick(UPDATES), *stepping * (kind == "step")]
        update = update[::-1] if self.is_odd() else update
        if self.accumulation > 1:
            update = [f"if (i + 1) % {self.accumulation} == 0:", indented(update)]
        inner = [*self.extras(), *by_hand * (kind == "by hand"), *update, *self.extras()]
        inner.insert(self.random.choice([0, len(inner)]), "done += 1")
        after = self.extras()
        if self.random.random() < 0.15:
            inner.append("if done >= 9: break")
            after.append("if done >= 9: break")
        if self.accumulation == 1 and self.random.random() < 0.2:
            header = self.random.choice(
                [
                    "for epoch in range(13):",
                    "while done < 13:",
                    "for epoch, b in enumerate(loader):",
                ]
            )
            return [header, indented(inner + stepping * (kind == "epoch"))]
        before = [*self.extras(), *by_hand * (kind == "each epoch by hand")]
        body = [*before, self.pick(INNER), indented(inner), *stepping * (kind == "epoch"), *after]
        return [self.pick(OUTER), indented(body)]

    def script(self):
        kind = self.random.choice(["step", "epoch"] * 2 + ["by hand", "each epoch by hand", "none"])
        batches = self.steps_per_epoch * self.accumulation + self.random.randrange(
            self.accumulation
        )
        lines = [
            START.format(batches=batches, epochs=self.random.choice([3, 5])),
            self.pick(PARSING),
        ]
        lines += [FUNCTIONS, "scaler = torch.amp.GradScaler(enabled=False)", "epoch = 0"]
        lines.append(f"opt = torch.optim.SGD({self.pick(PARAMETERS)}, lr=args.lr)")
        lines += self.extras(in_loop=False)
        lines += [f"sched = {self.pick(SCHEDULERS)}"] * (kind in ("step", "epoch"))
        lines += self.extras(in_loop=False)
        loops, leave = self.loops(kind), "break"
        if self.random.random() < 0.4:
            names = "    global done, opt, loader, epoch"
            loops, leave = ["def train():", names, indented(loops), "train()"], "return"
        text = "\n".join([*lines, *loops, *self.extras(in_loop=False)])
        text = text.replace("BATCHES", str(batches)).replace("LEAVE", leave)
        for word, choices in (("HELPER", ["near", "far"]), ("MAYBE", ["far.yes()", "far.no()"])):
            while word in text:
                text = text.replace(word, self.random.choice(choices), 1)
        return text


@contextlib.contextmanager
def project(folder):
    """Write the helpers twice: beside the script, where they are followed, and in a package."""
    (folder / "far_package").mkdir()
    (folder / "far_package" / "tools.py").write_text(HELPERS)
    (folder / "near_helpers.py").write_text(HELPERS)
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        patch.syspath_prepend(folder)
        yield
    for name in ("near_helpers", "far_package", "far_package.tools"):
        sys.modules.pop(name, None)


def applied_by(text):
    """Run a script, and return the rate of each update. Return None if it fails or never ends."""
    rates = []
    calls = iter(range(200_000))

    def limit(*_):
        next(calls)
        return limit

    hook = register_optimizer_step_pre_hook(lambda opt, *_: rates.append(opt.param_groups[0]["lr"]))
    code, tracer = compile(text, "train.py", "exec"), sys.gettrace()
    sys.settrace(lambda frame, *_: limit if frame.f_code.co_filename == "train.py" else None)
    try:
        with contextlib.suppress(SystemExit):
            exec(code, {"__name__": "__main__"})  # noqa: S102 - the test wrote it
    except (NameError, AttributeError, StopIteration, ValueError, IndexError, KeyError, TypeError):
        return None
    finally:
        sys.settrace(tracer)
        hook.remove()
    return rates or None


def verdict(folder, seed):
    generator = Generator(seed)
    text = generator.script()
    if (applied := applied_by(text)) is None:
        return "failed to run"
    (folder / "train.py").write_text(text)
    facts = lp.Run(steps_per_epoch=generator.steps_per_epoch)
    try:
        found = read_file(folder / "train.py", SourceOptions(facts=facts))
    except lp.ScheduleError as error:
        return "refused" if error.kind == "unreadable" and len(str(error)) < 700 else "wrong"
    length = found.schedule.total
    is_right = length == len(applied) and found.schedule.values(length) == pytest.approx(applied)
    return "right" if is_right else "wrong"


def verdicts(folder, seeds):
    with project(folder):
        return {seed: verdict(folder, seed) for seed in seeds}


def test_a_generated_script_is_drawn_as_it_runs_or_refused(tmp_path):
    found = verdicts(tmp_path, range(250))
    assert [Generator(seed).script() for seed in found if found[seed] == "wrong"] == []
    counts = Counter(found.values())
    assert counts["right"] > 100
    assert counts["refused"] > 40


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        results = verdicts(Path(scratch), range(int(sys.argv[1])))
    print(Counter(results.values()), [seed for seed in results if results[seed] == "wrong"])
