"""What a dry run leaves out, and what it must keep for the job's loop to go on as it would."""

import json
from pathlib import Path

import pytest
from traced import drawn, write_job

MODEL = """
        layers = torch.nn.Sequential(torch.nn.Linear(200, 200), torch.nn.Linear(200, 1))
        optimizer = torch.optim.AdamW(layers.parameters(), lr=0.5)
        scheduler = LinearLR(optimizer, 1, 0, 50)
"""
LINE = "linear(0.5, total=50)"


def noted():
    """Return what the job has put into `moves`, which here are notes of its own."""
    return json.loads(Path("moves.json").read_text())


def test_after_the_first_updates_nothing_is_loaded_or_computed(trace):
    body = """
        class Samples(list):
            def __getitem__(self, index):
                moves.append("sample")
                return torch.ones(200)
        forward = layers[0].forward
        layers[0].forward = lambda x: moves.append("forward") or forward(x)
        layers[0].weight.register_hook(lambda _: moves.append("backward"))
        for x in torch.utils.data.DataLoader(Samples([0] * 50)):
            before = layers[1].bias.item()
            layers(x).sum().backward(); optimizer.step(); optimizer.zero_grad(); scheduler.step()
            moves += ["update"] * (layers[1].bias.item() != before)
    """
    assert trace(write_job(MODEL + body), "--preview")["schedule"] == LINE
    assert noted() == ["sample", "forward", "backward", "update"] * 3 + ["sample", "forward"]


EDGES = {
    "a scaler that would overflow": """
        scaler = torch.amp.GradScaler("cpu", init_scale=2.0**127)
        for step in range(50):
            scaler.scale(layers(torch.ones(200)).sum() * 8).backward()
            scale = scaler.get_scale()
            scaler.unscale_(optimizer); scaler.step(optimizer); scaler.update()
            if scaler.get_scale() >= scale:
                scheduler.step()
    """,
    "gradients that are dropped by hand, and read": """
        for step in range(50):
            for each in layers.parameters():
                each.grad = None
            loss = layers(torch.ones(200)).sum()
            if loss.requires_grad:
                loss.backward()
                assert math.isfinite(sum(each.grad.norm() for each in layers.parameters()))
                optimizer.step(); scheduler.step()
    """,
    "a gradient penalty": """
        for step in range(50):
            x = torch.ones(4, 200, requires_grad=True)
            (slope,) = torch.autograd.grad(layers(x).sum(), x, create_graph=True)
            slope.view(4, -1).norm().backward(); optimizer.step(); scheduler.step()
    """,
    "a closure": """
        def closure():
            loss = layers(torch.ones(200)).sum()
            loss.backward()
            return loss
        for step in range(50):
            assert optimizer.step(closure).shape == ()
            scheduler.step()
    """,
    "a rate from Adam's own count": """
        for step in range(50):
            count = optimizer.state[layers[1].bias].get("step", 0)
            optimizer.param_groups[0]["lr"] = 0.5 * (1 - int(count) / 50)
            layers(torch.ones(200)).sum().backward(); optimizer.step()
    """,
    "a module that steps": """
        class Learner(torch.nn.Module):
            def forward(self, x):
                self.layers(x).sum().backward(); optimizer.step(); scheduler.step()
        learner = Learner()
        learner.layers = layers
        for step in range(50):
            learner(torch.ones(200))
    """,
    "a second optimizer of a class that inherits its step": """
        other = torch.optim.AdamW([weight])
        for step in range(50):
            layers(torch.ones(200)).sum().backward(); optimizer.step(); other.step()
            scheduler.step()
    """,
    "a rate from the count of another library's optimizer": """
        from transformers import Adafactor
        optimizer = Adafactor(layers.parameters(), lr=0.5, relative_step=False)
        for step in range(50):
            count = optimizer.state[layers[1].bias].get("step", 0)
            optimizer.param_groups[0]["lr"] = 0.5 * (1 - count / 50)
            layers(torch.ones(200)).sum().backward(); optimizer.step()
    """,
    "a module that keeps its outputs": """
        class Policy(torch.nn.Sequential):
            def forward(self, x):
                self.kept.append(super().forward(x))
        policy = Policy(layers)
        policy.kept = []
        for step in range(50):
            policy(torch.ones(200))
            if policy.kept:
                policy.kept.pop().sum().backward(); optimizer.step(); scheduler.step()
    """,
    "features that a hook collects": """
        layers[0].register_forward_hook(lambda *parts: moves.append(parts[2]))
        for step in range(50):
            layers(torch.ones(200))
            moves.pop().sum().backward(); optimizer.step(); scheduler.step()
    """,
    "batches of unequal sizes, as arrays": """
        import numpy
        sizes = [1 + step % 3 for step in range(50)]
        batches = [numpy.arange(size) for size in sizes]
        loader = torch.utils.data.DataLoader(torch.ones(3, 200), batch_sampler=batches)
        for size, x in zip(sizes, loader):
            assert len(x) == size
            layers(x).sum().backward(); optimizer.step(); scheduler.step()
    """,
    "batches that the job changes": """
        data = [{"x": torch.ones(200), "label": 1}] * 50
        for batch in torch.utils.data.DataLoader(data):
            label = batch.pop("label")
            label -= 1
            assert label == 0
            layers(batch["x"]).sum().backward(); optimizer.step(); scheduler.step()
    """,
    "a stream, and a data set that needs its worker": """
        class Stream(torch.utils.data.IterableDataset):
            def __iter__(self):
                return iter(torch.ones(25, 200))
        class Remote(list):
            def __getitem__(self, index):
                return torch.ones(200) * torch.utils.data.get_worker_info().num_workers
        for data in Stream(), Remote([0] * 25):
            for x in torch.utils.data.DataLoader(data, num_workers=1):
                layers(x).sum().backward(); optimizer.step(); scheduler.step()
    """,
    "updates inside the backward pass": """
        layers[1].bias.register_post_accumulate_grad_hook(lambda _: optimizer.step() and None)
        optimizer.param_groups[0]["params"] = [weight]
        for step in range(50):
            layers(torch.ones(200)).sum().backward(); scheduler.step()
    """,
}


@pytest.mark.parametrize("body", EDGES.values(), ids=EDGES)
def test_edges(body, trace):
    assert trace(write_job(MODEL + body), "--preview")["schedule"] == LINE


@pytest.mark.parametrize("first", ["", "self.param_groups[0]['params'][0]"], ids=["any", "needy"])
def test_an_optimizer_that_sets_its_own_rate(first, exact):
    body = f"""
        class Noam(torch.optim.SGD):
            count = 0
            def step(self):
                self.count = vars(self).get("count", 0) + 1
                {first}
                self.param_groups[0]["lr"] = min(self.count / 20, 0.5 / self.count**0.5)
                super().step()
        optimizer = Noam([weight])
        for step in range(40):
            update()
    """
    exact(write_job(body))


def test_saves_take_no_space_and_load_again(trace):
    body = """
        import safetensors.torch as st
        for step in range(50):
            layers(torch.ones(200)).sum().backward(); optimizer.step(); scheduler.step()
            if step == 20:
                states = [each.state_dict() for each in (layers, optimizer, scheduler)]
                torch.save(states, "all.pt")
                torch.save(layers, "model.pt")
                torch.load("model.pt", weights_only=False)[0].weight.data.add_(1)
                tensors = {**states[0], "half": torch.ones(3).half()}
                st.save_file(tensors, "w.safetensors", {"format": "pt"})
                for each, state in zip((layers, optimizer, scheduler), torch.load("all.pt")):
                    each.load_state_dict(state)
                optimizer.state[layers[0].weight]["exp_avg"].add_(1)
                assert layers.load_state_dict(st.load_file("w.safetensors"), False)[1] == ["half"]
    """
    assert trace(write_job(MODEL + body), "--preview")["schedule"] == LINE
    one_weight = 200 * 200 * 4
    assert Path("all.pt").stat().st_size < one_weight / 4
    assert Path("w.safetensors").stat().st_blocks * 512 < one_weight / 4


@pytest.mark.parametrize(
    ("scheduler", "judge", "name"),
    [
        ("ReduceLROnPlateau(optimizer, patience=0)", "step", "ReduceLROnPlateau"),
        ("Scheduler(optimizer, 'constant()', plateau=Plateau(patience=0))", "observe", "Plateau"),
    ],
)
def test_a_plateau_is_switched_off_and_named(scheduler, judge, name, trace):
    body = f"""
        from lrplan import Plateau
        from lrplan.adapters.torch import Scheduler
        scheduler = {scheduler}
        for step in range(30):
            update(); scheduler.{judge}(1.0)
            {"scheduler.step()" * (judge == "observe")}
    """
    found = trace(write_job(body), "--preview")
    assert drawn(found) == [0.5] * 30
    assert f"{name} was switched off" in found["assumed"][0]
