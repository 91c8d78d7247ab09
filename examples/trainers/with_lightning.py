"""Lightning: python examples/trainers/with_lightning.py."""

import lightning
import torch
from toy import DATA, Model

from lrplan.adapters.lightning import configure


class Module(lightning.LightningModule):
    """The toy model, on a schedule that takes its length from the trainer."""

    def __init__(self) -> None:
        super().__init__()
        self.model = Model()

    def training_step(self, batch: dict) -> torch.Tensor:
        """Give the loss."""
        return self.model(**batch)["loss"]

    def configure_optimizers(self) -> dict:
        """Give the optimizer with its scheduler."""
        return configure(self, torch.optim.AdamW(self.parameters(), lr=0.1), "wsd(warmup=10%)")


trainer = lightning.Trainer(max_epochs=3, accumulate_grad_batches=2, default_root_dir="runs")
trainer.fit(module := Module(), torch.utils.data.DataLoader(DATA, batch_size=8))
print("final rate:", module.lr_schedulers().get_last_lr()[0])
