"""torch 2.13. Names are the classes of `torch.optim`, and `lr` is the optimizer's rate."""
