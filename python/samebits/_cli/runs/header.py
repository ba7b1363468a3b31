"""What a log says of its process: all that could explain a difference from another."""

import hashlib
import inspect
import os
import platform
import sys
from pathlib import Path
from typing import Any

import torch
import torch.distributed

from samebits._cli.runs.plan import Plan, given_rank
from samebits._core.runtime import info


def rank_and_ranks() -> tuple[int, int]:
    """Those of torch's process group, or else those that a launcher has given."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    ranks = os.environ.get("WORLD_SIZE", "")
    return given_rank() or 0, int(ranks) if ranks.isdecimal() else 1


def _device(params: list[torch.Tensor]) -> str:
    devices = {param.device for param in params}
    if not devices:
        is_used = torch.cuda.is_initialized()  # type: ignore[no-untyped-call]
        devices = {torch.device("cuda" if is_used else "cpu")}
    names = {
        f"cuda ({torch.cuda.get_device_name(each)})" if each.type == "cuda" else each.type
        for each in devices
    }
    return ", ".join(sorted(names))


def _script() -> str | None:
    main = sys.modules.get("__main__")
    path = Path(getattr(main, "__file__", None) or sys.argv[0])  # The first is gone at exit.
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16] if path.is_file() else None


def _versions() -> dict[str, str]:
    """Those of the packages that have been imported. A lazy module must not be woken."""
    versions = {"python": platform.python_version(), "samebits": info()["version"]}
    for name, module in sorted(sys.modules.copy().items()):
        if name.isidentifier() and name not in sys.stdlib_module_names and name[0] != "_":
            version = inspect.getattr_static(module, "__version__", None)
            if isinstance(version, str):
                versions.setdefault(name, str(version))
    return versions


def describe(plan: Plan, params: list[torch.Tensor]) -> dict[str, Any]:
    """The header, given the parameters of the first step if there has been one."""
    ours, (rank, ranks) = info(), rank_and_ranks()
    return {
        "every": plan.every,
        "rank": rank,
        "ranks": ranks,
        "seed": plan.seed,
        "hash_seed": os.environ.get("PYTHONHASHSEED"),
        "strict": plan.strict,
        "arguments": list(map(str, sys.argv)),
        "script": _script(),
        "device": _device(params),
        "machine": platform.machine(),
        "isa": ours["isa"],
        "threads": ours["threads"],
        "libc": " ".join(platform.libc_ver()),
        "numerics": ours["numerics"],
        "versions": _versions(),
    }
