"""The regression task that these examples share."""

import torch

torch.manual_seed(0)
DATA = [{"x": x, "labels": x.sum(0, keepdim=True)} for x in torch.randn(256, 4)]


class Model(torch.nn.Module):
    """A linear layer that returns its loss."""

    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def forward(self, x: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        """Give the mean squared error."""
        return {"loss": (self.layer(x) - labels).square().mean()}
