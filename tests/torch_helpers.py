import io

import torch


def sgd(*rates, **options):
    """An optimizer with one weight per group, each under a unit gradient."""
    groups = [{"params": [weight()], "lr": rate} for rate in rates or [1.0]]
    return torch.optim.SGD(groups, **{"lr": 1.0} | options)


def weight():
    return torch.zeros((), dtype=torch.float64, requires_grad=True)


def applied(optimizer, scheduler, updates):
    """Train, and give how far each update moved each group's weight."""
    moves = []
    for _ in range(updates):
        weights = [group["params"][0] for group in optimizer.param_groups]
        for w in weights:
            w.data.zero_()
            w.grad = torch.ones_like(w)
        optimizer.step()
        scheduler.step()
        moves.append([-w.item() for w in weights])
    return moves


def first(moves):
    return [move[0] for move in moves]


def through_disk(*parts):
    buffer = io.BytesIO()
    torch.save([part.state_dict() for part in parts], buffer)
    buffer.seek(0)
    return torch.load(buffer, weights_only=True)


ORDERS = [
    "build optimizer scheduler",
    "build scheduler optimizer",
    "optimizer build scheduler",
    "build scheduler",
]


def resumed(saved, order, optimizer, build):
    for action in order.split():
        if action == "build":
            scheduler = build(optimizer)
        elif action == "optimizer":
            optimizer.load_state_dict(saved[0])
        else:
            scheduler.load_state_dict(saved[1])
    return optimizer, scheduler
