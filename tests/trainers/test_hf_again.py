"""A second `train()` of one trainer, which keeps the optimizer of the first."""

import pytest
import torch
from jobs import Model, hf_trainer, samples
from pytest import approx
from transformers import Trainer

from lrplan.adapters.hf import attach


def trainer_of(folder, model, optimizer=None):
    args = hf_trainer(folder, [], optim="sgd", max_steps=4, learning_rate=0.1).args
    return Trainer(model, args, train_dataset=samples(40), optimizers=(optimizer, None))


def peak_of_a_run(trainer):
    """Under a linear decay, the weight moves by 1 + 3/4 + 1/2 + 1/4 times the peak."""
    trainer.model.weight.data.zero_()
    trainer.train()
    return trainer.model.weight.item() / -2.5


@pytest.mark.parametrize("attaches_again", [False, True])
def test_a_schedule_without_a_peak_takes_each_new_learning_rate(attaches_again, tmp_path):
    trainer = trainer_of(tmp_path, Model())
    attach(trainer, "linear()")
    for rate in (0.1, 0.4, 0.4, 0.1):
        trainer.args.learning_rate = rate
        if attaches_again:
            attach(trainer, "linear()")
        assert peak_of_a_run(trainer) == approx(rate)


def test_a_learning_rate_that_is_set_back_to_its_first_value_becomes_the_peak(tmp_path):
    trainer = trainer_of(tmp_path, Model())
    attach(trainer, "linear(0.3)")
    assert [peak_of_a_run(trainer), peak_of_a_run(trainer)] == approx([0.3, 0.3])
    trainer.args.learning_rate = 0.1
    assert [peak_of_a_run(trainer), peak_of_a_run(trainer)] == approx([0.1, 0.1])


@pytest.mark.parametrize(
    ("first", "second"), [([0.1, 0.5], [0.2, 1]), ([0.3, 0.5], [0.3, 0.5])], ids=["follows", "own"]
)
def test_groups_keep_their_ratios_and_an_optimizer_with_its_own_rates_keeps_them(
    first, second, tmp_path
):
    model = Model()
    model.other = torch.nn.Parameter(torch.zeros(1))
    model.register_forward_hook(lambda _, __, out: {"loss": out["loss"] + model.other.sum()})
    groups = [{"params": [model.weight], "lr": first[0]}, {"params": [model.other], "lr": first[1]}]
    trainer = trainer_of(tmp_path, model, torch.optim.SGD(groups))
    attach(trainer, "linear()")
    trainer.train()
    trainer.args.learning_rate = 0.2
    model.other.data.zero_()
    assert [peak_of_a_run(trainer), model.other.item() / -2.5] == approx(second)
