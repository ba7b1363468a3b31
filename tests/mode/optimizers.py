"""Short runs of every optimizer and scheduler. As a program, it prints their fingerprints."""

import json

import torch
from torch import optim
from torch.optim import lr_scheduler, swa_utils

import samebits

OPTIMIZERS = [
    ("Adadelta", {"weight_decay": 0.1}),
    ("Adafactor", {"weight_decay": 0.1}),
    ("Adagrad", {"lr_decay": 0.1, "weight_decay": 0.1}),
    ("Adam", {"amsgrad": True}),
    ("Adamax", {"maximize": True}),
    ("AdamW", {}),
    ("ASGD", {"t0": 3, "weight_decay": 0.1}),
    ("LBFGS", {"max_iter": 2, "line_search_fn": "strong_wolfe"}),
    ("Muon", {}),
    ("NAdam", {"weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("RAdam", {"weight_decay": 0.1}),
    ("RMSprop", {"centered": True, "momentum": 0.5}),
    ("Rprop", {}),
    ("SGD", {"momentum": 0.9}),
]

STEPS = 2000  # Of which libm rounds a few the wrong way.


def _both(optimizer):
    return [lr_scheduler.ConstantLR(optimizer), lr_scheduler.CosineAnnealingLR(optimizer, STEPS)]


SCHEDULERS = {
    "ChainedScheduler": lambda o: lr_scheduler.ChainedScheduler(_both(o)),
    "ConstantLR": lr_scheduler.ConstantLR,
    "CosineAnnealingLR": lambda o: lr_scheduler.CosineAnnealingLR(o, STEPS),
    "CosineAnnealingWarmRestarts": lambda o: lr_scheduler.CosineAnnealingWarmRestarts(o, 701, 2),
    "CyclicLR": lambda o: lr_scheduler.CyclicLR(o, 0, 1, 99, mode="exp_range", gamma=0.999),
    "ExponentialLR": lambda o: lr_scheduler.ExponentialLR(o, 0.999),
    "LambdaLR": lambda o: lr_scheduler.LambdaLR(o, lambda step: (step + 1) ** -0.3),
    "LinearLR": lr_scheduler.LinearLR,
    "MultiStepLR": lambda o: lr_scheduler.MultiStepLR(o, [3, 3, 3, 9], 0.7),
    "MultiplicativeLR": lambda o: lr_scheduler.MultiplicativeLR(o, lambda step: 0.99 ** (1 / step)),
    "OneCycleLR": lambda o: lr_scheduler.OneCycleLR(o, 1, STEPS + 1),
    "PolynomialLR": lambda o: lr_scheduler.PolynomialLR(o, STEPS, 0.9),
    "ReduceLROnPlateau": lr_scheduler.ReduceLROnPlateau,
    "SequentialLR": lambda o: lr_scheduler.SequentialLR(o, _both(o), [5]),
    "StepLR": lambda o: lr_scheduler.StepLR(o, 100, 0.9),
    "SWALR": lambda o: swa_utils.SWALR(o, 0.01, STEPS),
}


def train(kind, dtype=torch.float64, device="cpu", **options):
    """The parameters after a few steps on a quartic. The inputs are exact everywhere."""
    generator = torch.Generator().manual_seed(0)
    shapes = [(9, 31), (2, 3), (2, 3) if kind is optim.Muon else (5,)]
    params = [
        (torch.randint(-99, 99, shape, generator=generator).to(device, dtype) / 64).requires_grad_()
        for shape in shapes
    ]
    optimizer = kind(params, **options)

    def closure():
        optimizer.zero_grad()
        loss = sum((param * param * param * param + param).sum() for param in params)
        loss.backward()
        return loss

    for _ in range(8):
        optimizer.step(closure)
    return [param.detach() for param in params]


def rates(name):
    optimizer = optim.SGD([torch.ones(1)], lr=0.3)
    scheduler = SCHEDULERS[name](optimizer)
    optimizer.step()
    found = []
    for _ in range(STEPS):
        scheduler.step(*([1.0] if name == "ReduceLROnPlateau" else []))
        found.append([optimizer.param_groups[0][key] for key in ("lr", "momentum")])
    return found


@samebits.reproducible()
def fingerprints():
    runs = {name: train(getattr(optim, name), **options) for name, options in OPTIMIZERS}
    runs |= {name: rates(name) for name in SCHEDULERS}
    return {name: samebits.fingerprint(run) for name, run in runs.items()}


if __name__ == "__main__":
    print(json.dumps(fingerprints()))
