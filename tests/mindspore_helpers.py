import mindspore as ms
from cases import regression
from mindspore import nn

ms.set_device("CPU")


class Model(nn.Cell):
    """A linear layer with its loss, and a weight under a unit gradient."""

    def __init__(self):
        super().__init__()
        self.layer, self.probe = nn.Dense(4, 1), ms.Parameter(ms.Tensor([0.0]), "probe")

    def construct(self, x, y):
        return ((self.layer(x) - y) ** 2).mean() + self.probe.sum()


def trainer(rate):
    model = Model()
    return nn.TrainOneStepCell(model, nn.SGD(model.trainable_params(), rate))


def train(cell, updates):
    """Yield each update's applied rate and its loss."""
    x, y = map(ms.Tensor, regression())
    for _ in range(updates):
        before = float(cell.network.probe.asnumpy()[0])
        loss = float(cell(x, y)) - before
        yield before - float(cell.network.probe.asnumpy()[0]), loss


def broken_run(build, folder):
    first, second = trainer(build()), trainer(build())
    history = [*train(first, 7)]
    ms.save_checkpoint(first, str(folder / "saved.ckpt"))
    ms.load_param_into_net(second, ms.load_checkpoint(str(folder / "saved.ckpt")))
    rates, losses = zip(*history, *train(second, 13), strict=True)
    assert losses[-1] < losses[0] / 10
    return rates
