"""The modules that released pickles name, such as that of a model that holds `samebits.tanh`."""

import sys

_MOVED = {
    "_core": "errors fingerprint runtime",
    "_functions": "closeness cross_entropy elementwise embedding lltm matmul normalization random"
    " ranges rearrange reductions",
    "_mode": "audit reproducible",
}


def keep_old_names() -> None:
    """Makes each importable by its old name too, once it has been imported by its new one."""
    for package, names in _MOVED.items():
        for name in names.split():
            sys.modules[f"samebits._{name}"] = sys.modules[f"samebits.{package}.{name}"]
