"""Training scripts made at random, from the pieces that people's loops have."""

from textwrap import indent

SCHEDULERS = (
    "CosineAnnealingLR(optimizer, {steps})",
    "StepLR(optimizer, 2, 0.7)",
    "ExponentialLR(optimizer, 0.97)",
    "LinearLR(optimizer, 1, 0.1, {steps})",
    "LambdaLR(optimizer, lambda n: min((n + 1) / 4, 1) / (1 + n / 9))",
    "SequentialLR(optimizer, [LinearLR(optimizer, 0.1, 1, 2), StepLR(optimizer, 3, 0.5)], [2])",
)
BY_HAND = (
    "0.5 * 0.9**epoch",
    "0.5 / (1 + samples / 50)",
    "0.5 * min(1, (int(model.calls) + 1) / 30)",
)
MODEL = """
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.layer = weight, torch.nn.Linear(2, 3)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += {counts_calls} and self.training
        return {{"loss": self.weight.sum(), "logits": self.layer(x)}}

data = torch.utils.data.TensorDataset(torch.zeros({size}, 2), torch.zeros({size}, dtype=int))
loader = torch.utils.data.DataLoader(data, {options})
model, scaler, samples = Model(), torch.amp.GradScaler("cpu", enabled={scaled}), 0
"""
BATCH = """\
samples += len(x)
output = model(x)
loss = output["loss"] + 0 * torch.nn.functional.cross_entropy(output["logits"], y)
loss /= {accumulation}
scaler.scale(loss).backward()
if (index + 1) % {accumulation} == 0:
    scaler.unscale_(optimizer)
    torch.nn.utils.clip_grad_norm_([weight], 1e9)
    weight.data.zero_(); weight.grad.fill_(1)
    scaler.step(optimizer); scaler.update(); optimizer.zero_grad()
    moves.append(-weight.item())
"""
EVALUATION = """\
model.eval()
with torch.no_grad():
    assert len(torch.cat([model(x)["logits"] for x, _ in loader])) == {evaluated}
model.train()
"""
RELOAD = """\
torch.save([model.state_dict(), optimizer.state_dict()], "last.pt")
for each, state in zip((model, optimizer), torch.load("last.pt")):
    each.load_state_dict(state)
"""


def generated_job(random, changes_later=True):
    """Return the body of a job for `write_job`. With `changes_later`, its rhythm may change."""
    size, batch, epochs = random.randint(20, 40), random.randint(2, 4), random.randint(3, 6)
    drop_last, workers = random.random() < 0.3, int(random.random() < 0.25)
    options = f"{batch}, shuffle=True, drop_last={drop_last}, num_workers={workers}"
    options += ", persistent_workers=True" * (workers and random.random() < 0.5)
    by_hand = random.choice(BY_HAND) if random.random() < 0.35 else ""
    scaled = random.random() < 0.4
    text = MODEL.format(size=size, options=options, scaled=scaled, counts_calls="calls" in by_hand)

    each_batch, each_epoch = BATCH.format(accumulation=random.choice([1, 1, 2, 3])), ""
    if by_hand:
        each_batch = f'optimizer.param_groups[0]["lr"] = {by_hand}\n{each_batch}'
    else:
        place = random.choice(["update", "batch", "epoch"])
        steps = epochs if place == "epoch" else epochs * (size // batch + 1)
        scheduler = random.choice(SCHEDULERS).format(steps=steps)
        text += f"scheduler = {scheduler}\n"
        condition = random.choice(["True", "epoch > 1", "epoch % 2"]) if changes_later else "True"
        step = f"if {condition}: scheduler.step()\n"
        each_batch += {"update": f"    {step}", "batch": step, "epoch": ""}[place]
        each_epoch += step * (place == "epoch")
        if changes_later and random.random() < 0.3:
            each_epoch += "if epoch == 1:\n    optimizer = torch.optim.SGD([weight], lr=0.2)\n"
            each_epoch += f"    scheduler = {scheduler}\n"
    if random.random() < 0.3:
        each_batch += f"if index == {random.randint(3, 6)}: break\n"
    each_epoch += EVALUATION.format(evaluated=size - size % batch * drop_last) * random.randint(
        0, 1
    )
    each_epoch += RELOAD * random.randint(0, 1)

    text += f"for epoch in range({epochs}):\n    for index, (x, y) in enumerate(loader):\n"
    return text + indent(each_batch, " " * 8) + indent(each_epoch, " " * 4)
