"""Logs whose only step is the count of a progress bar. The bars are drawn by the real libraries."""

import io
import random

import pytest

import lrplan as lp

PLAN = lp.cosine(1e-3, warmup=40, total=300)


def train(path, where, epochs, *, by_hand, redraw_every, plan=PLAN):
    """Run 300 steps under tqdm, with the rate in the bar or on a line at every fifth step."""
    tqdm = pytest.importorskip("tqdm").tqdm
    out, r = io.StringIO(), random.Random(0)
    length = 300 // epochs
    for epoch in range(epochs):
        options = {"desc": f"Epoch {epoch}" if epochs > 1 else None, "miniters": redraw_every}
        batches = range(length)
        bar = tqdm(None if by_hand else batches, total=length, file=out, mininterval=0, **options)
        for batch in batches if by_hand else bar:
            step = epoch * length + batch
            rate = f"{plan(step):.4e}"
            if by_hand:
                bar.update()
            if where == "postfix":
                bar.set_postfix(loss=r.random(), lr=rate)
            elif where == "postfix without loss":
                bar.set_postfix(lr=rate)
            elif step % 5 == 4:
                bar.write(f"loss {r.random():.3f} lr {rate}", file=out)
        bar.close()
    path.write_bytes(out.getvalue().encode())
    return path


@pytest.mark.parametrize("where", ["postfix", "postfix without loss", "lines"])
@pytest.mark.parametrize("epochs", [1, 6])
@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize("redraw_every", [1, 7])
def test_tqdm(tmp_path, where, epochs, by_hand, redraw_every):
    log = train(tmp_path / "log", where, epochs, by_hand=by_hand, redraw_every=redraw_every)
    assert lp.identify(log).schedule == PLAN


def test_a_rate_that_holds_is_not_taken_for_an_old_drawing(tmp_path):
    plan = lp.constant(1e-3, warmup=40)
    log = train(
        tmp_path / "log", "postfix without loss", 6, by_hand=True, redraw_every=1, plan=plan
    )
    assert lp.identify(log).schedule == plan


@pytest.mark.filterwarnings("ignore")  # Lightning warns of its own use of torch.
def test_lightning(tmp_path, capsys):
    lightning, torch = pytest.importorskip("lightning"), pytest.importorskip("torch")

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)

        def training_step(self, batch, _):
            loss = self.layer(batch).square().mean()
            rate = self.optimizers().param_groups[0]["lr"]
            self.log_dict({"loss": loss, "lr": rate}, prog_bar=True)
            return loss

        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), 1)
            scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: PLAN(n))
            return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    bar = lightning.pytorch.callbacks.TQDMProgressBar()
    quiet = {"logger": False, "enable_checkpointing": False, "accelerator": "cpu"}
    batches = torch.utils.data.DataLoader(torch.linspace(1, 2, 50).reshape(50, 1))
    lightning.Trainer(max_epochs=6, callbacks=[bar], **quiet).fit(Model(), batches)
    (tmp_path / "log").write_bytes(capsys.readouterr().out.encode())
    assert lp.identify(tmp_path / "log").schedule == PLAN


@pytest.mark.parametrize("bar", ["[=====>....] - ETA: 0s", "━━━━━━━━ 0s 2ms/step"])
def test_keras_counts_batches_unless_only_a_finished_bar_has_the_rate(tmp_path, bar):
    def identified(rate_at):
        lines = []
        for epoch in range(30):
            lines.append(f"Epoch {epoch + 1}/30")
            for batch in (1, 4, 10):
                lines.append(f"{batch:2}/10 {bar} - loss: {1 / (epoch + batch):.4f}")
                if (rate := rate_at(epoch, batch)) is not None:
                    lines[-1] += f" - lr: {rate:.4f}" if rate > 1e-3 else f" - lr: {rate:.4e}"
        (tmp_path / "log").write_text("\n".join(lines) + "\n", "utf-8")
        found = lp.identify(tmp_path / "log")
        return found.schedule, found.unit

    assert identified(lambda epoch, batch: PLAN(10 * epoch + batch - 1)) == (PLAN, "step")
    by_epoch = lp.cosine(0.01, total=30)
    found = identified(lambda epoch, batch: by_epoch(epoch) if batch == 10 else None)
    assert found == (by_epoch, "epoch")


def test_a_bar_that_counts_epochs_is_read_by_epoch(tmp_path):
    plan = lp.cosine(0.1, total=30)
    lines = (f"Epoch {n}:  9%|#| {n}/30 [00:01<00:09, lr={plan(n):.4e}]\n" for n in range(30))
    (tmp_path / "log").write_text("".join(lines))
    found = lp.identify(tmp_path / "log")
    assert (found.schedule, found.unit) == (plan, "epoch")
