"""torch.distributed's operators: those that reduce, and those that only move bytes.

Only a torch that has torch.distributed can import this.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.futures import Future

from samebits._core.dtypes import name_of
from samebits._core.errors import BadTypeError, BadValueError
from samebits._lowerings.table import Function, NotCoveredError, Rule
from samebits._mode.state import in_force
from samebits._torch import private
from samebits.distributed import _links, _reductions, _works

_MOVES = {
    "c10d": """
        broadcast allgather _allgather gather scatter alltoall send recv monitored_barrier
        check_for_nan
    """,
    "_c10d_functional": """
        broadcast all_gather all_to_all isend irecv batch_p2p_ops wait_tensor _wrap_tensor_autograd
    """,
    "_c10d_functional_autograd": "all_gather all_to_all",
    "_dtensor": "shard_dim_alltoall mesh_get_process_group",
    "fsdp": "all_gather_copy_in split_with_sizes_copy chunk_cat",
}
_STEMS = tuple(f"{space}.{stem}" for space, stems in _MOVES.items() for stem in stems.split())
_RULES: dict[str, Rule] = {}

Pending = Future[list[Tensor]]


def rule_of(name: str) -> Rule | None:
    """That of an operator such as "c10d.allreduce_", if it is covered."""
    return Rule(moves=True) if name.startswith(_STEMS) else _RULES.get(name)


def _reduces(*names: str) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        rule = Rule(function, integers=True, halves=True, complex=True)
        _RULES.update(dict.fromkeys(names, rule))
        return function

    return decorate


# ---- The three reductions, of any tensors ----


def _real(tensor: Tensor) -> Tensor:
    """Its numbers, which may be written whether or not it needs a gradient."""
    return torch.view_as_real(tensor.data) if tensor.is_complex() else tensor.data


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    """Their numbers as a dense vector, which is a view if it can be."""
    vectors = [_real(each).reshape(-1) for each in tensors]
    return vectors[0].contiguous() if len(vectors) == 1 else torch.cat(vectors)


def _store(vector: Tensor, tensors: Sequence[Tensor]) -> None:
    """Undoes `_joined`."""
    if len(tensors) > 1 or not tensors[0].is_contiguous():
        targets = [_real(each) for each in tensors]
        parts = vector.split_with_sizes([each.numel() for each in targets])
        for target, part in zip(targets, parts, strict=True):
            target.copy_(part.view(target.shape))


def _link(title: str, group: dist.ProcessGroup, op: str, tensors: list[Tensor]) -> _links.Link:
    if op == "PREMUL_SUM":  # torch does not tell an operator's kernel the factor.
        raise NotCoveredError("for PREMUL_SUM")
    if len({(each.dtype, each.device) for each in tensors}) > 1:
        found = dict.fromkeys(f"{name_of(each.dtype)} on {each.device}" for each in tensors)
        raise BadTypeError(
            f"{title}: the tensors must have one dtype and device, got {' and '.join(found)}"
        )
    if op not in (("SUM", "AVG") if tensors[0].is_complex() else _reductions.FORMULAS):
        raise BadTypeError(f"{title}: {op} cannot reduce {name_of(tensors[0].dtype)}")
    return _links.link_of(title, group, tensors[0].device)


def _launch(
    link: _links.Link, job: _links.Job, inputs: list[Tensor], results: list[Tensor], is_async: bool
) -> Pending:
    block = in_force()
    if is_async and not (block and block.witness.audit):  # An audit reads the results at once.
        return link.start(job, inputs, results)
    link.run(job)
    return _links.finished(results)


def _reduce(
    tensors: list[Tensor], group: Any, op: str, is_async: bool, root: int | None = None
) -> Pending:
    link = _link("all_reduce" if root is None else "reduce", group, op, tensors)
    if root is not None and not 0 <= root < link.ranks:
        raise BadValueError(f"reduce: the root must be one of {link.ranks} ranks, got {root}")

    is_small = root is None and _reductions.is_small(link, sum(each.nbytes for each in tensors))
    if is_small and isinstance(link, _links.GlooLink):
        whole = _joined(tensors)
        finish = _reductions.start_small(link, op, whole)
        return _launch(link, lambda: _store(finish(), tensors), [whole], tensors, is_async)

    def job() -> None:
        vector = _joined(tensors)
        _reductions.reduce(link, op, vector, root)
        _store(vector, tensors)

    return _launch(link, job, [], tensors, is_async)


def _reduce_scatter(
    outs: list[Tensor], inputs: Sequence[Tensor | list[Tensor]], group: Any, op: str, is_async: bool
) -> Pending:
    """Each input is a list with a share for each rank, or one tensor that holds them end to end."""
    tensors = private.leaves_of(inputs)
    link = _link("reduce_scatter", group, op, [*outs, *tensors])
    for out, input in zip(outs, inputs, strict=True):
        if isinstance(input, Tensor):
            found: Any = input.numel()
            fits = found == out.numel() * link.ranks
        else:
            found = [each.numel() for each in input]
            fits = len(found) == link.ranks and found[link.rank] == out.numel()
        if not fits:
            raise BadValueError(
                f"reduce_scatter: the input must have a share for each of {link.ranks} ranks, and"
                f" this rank's the output's {out.numel()} elements, got {found}"
            )

    def job() -> None:
        for out, input in zip(outs, inputs, strict=True):
            if isinstance(input, Tensor):
                shares = list(_joined([input]).tensor_split(link.ranks))
            else:
                shares = [_joined([each]) for each in input]
            vector = _joined([out])
            _reductions.reduce_scatter(link, op, shares, vector)
            _store(vector, [out])

    return _launch(link, job, tensors, outs, is_async)


# ---- What a process group's methods call. The group's own timeout holds, whatever a call's. ----


def _unboxed(group: Any, op: Any) -> tuple[dist.ProcessGroup, str]:
    return dist.ProcessGroup.unbox(group), dist.ReduceOp.RedOpType(op.op()).name


def _only(tensors: list[Tensor]) -> list[Tensor]:
    if len(tensors) != 1:
        raise NotCoveredError("for several tensors on one rank")
    return tensors


@_reduces("c10d.allreduce_")
def _allreduce(tensors: Any, group: Any, op: Any, _: Any, is_async: bool = True, *__: Any) -> Any:
    return tensors, _allreduce_coalesced(_only(tensors), group, op, is_async)


@_reduces("c10d.allreduce_coalesced_")
def _allreduce_coalesced(tensors: Any, group: Any, op: Any, is_async: bool = True, *_: Any) -> Any:
    return _works.boxed(_reduce(tensors, *_unboxed(group, op), is_async))


@_reduces("c10d.reduce_")
def _reduce_to_root(
    tensors: Any, group: Any, op: Any, root: int, _: int, is_async: bool = True, *__: Any
) -> Any:
    return _works.boxed(_reduce(_only(tensors), *_unboxed(group, op), is_async, root))


@_reduces("c10d.reduce_scatter_tensor_coalesced_")
def _scatter_coalesced(
    outs: Any, inputs: Any, group: Any, op: Any, is_async: bool = True, *_: Any
) -> Any:
    return _works.boxed(_reduce_scatter(outs, inputs, *_unboxed(group, op), is_async))


@_reduces("c10d.reduce_scatter_")
def _scatter_list(outs: Any, *rest: Any) -> Any:
    return outs, _scatter_coalesced(_only(outs), *rest)


@_reduces("c10d._reduce_scatter_base_")
def _scatter_tensor(out: Tensor, input: Tensor, *rest: Any) -> Any:
    return out, _scatter_coalesced([out], [input], *rest)


def _barrier(tensor: Tensor, group: Any, *rest: Any) -> Any:
    """Gloo's own waits for the collectives before it."""
    _links.drain(dist.ProcessGroup.unbox(group))
    return torch.ops.c10d.barrier.default(tensor, group, *rest)


_RULES["c10d.barrier"] = Rule(_barrier, moves=True)


# ---- Functional collectives ----


def _group_named(name: Any) -> Any:
    return private.group_named(name) if isinstance(name, str) else name


def _dense(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


@_reduces("_c10d_functional.all_reduce_coalesced_")
def _all_in_place(tensors: list[Tensor], op: str, group: Any) -> list[Tensor]:
    _works.register(_reduce(tensors, _group_named(group), op.upper(), True), tensors)
    return tensors


@_reduces("_c10d_functional.all_reduce_coalesced")
def _all(tensors: list[Tensor], op: str, group: Any) -> list[Tensor]:
    return _all_in_place([_dense(each) for each in tensors], op, group)


@_reduces("_c10d_functional.all_reduce_")
def _one_in_place(tensor: Tensor, op: str, group: Any) -> Tensor:
    return _all_in_place([tensor], op, group)[0]


@_reduces("_c10d_functional.all_reduce")
def _one(tensor: Tensor, op: str, group: Any) -> Tensor:
    return _all([tensor], op, group)[0]


@_reduces("_c10d_functional.reduce_scatter_tensor_coalesced")
def _scatter_all(
    inputs: list[Tensor], op: str, ranks: int, group: Any, outs: list[Tensor] | None = None
) -> list[Tensor]:
    outs = outs or [each.new_empty(len(each) // ranks, *each.shape[1:]) for each in inputs]
    _works.register(_reduce_scatter(outs, inputs, _group_named(group), op.upper(), True), outs)
    return outs


@_reduces(
    "_c10d_functional.reduce_scatter_tensor",
    "_c10d_functional.reduce_scatter_tensor_out",
    "_c10d_functional_autograd.reduce_scatter_tensor",
)
def _scatter_one(
    input: Tensor, op: str, ranks: int, group: Any, out: Tensor | None = None
) -> Tensor:
    return _scatter_all([input], op, ranks, group, None if out is None else [out])[0]


# ---- Coalescing ----


def follow_coalescing() -> None:
    """Has a reduction wait while NCCL holds collectives back, as its swaps would bring nothing."""
    start, end = (getattr(dist.ProcessGroup, name) for name in private.COALESCING)

    @functools.wraps(start)
    def hold(group: dist.ProcessGroup, *args: Any, **kwargs: Any) -> None:
        start(group, *args, **kwargs)
        _links.backlog_of(group).coalesced = []

    @functools.wraps(end)
    def release(group: dist.ProcessGroup, *args: Any, **kwargs: Any) -> Any:
        backlog = _links.backlog_of(group)
        jobs, backlog.coalesced = backlog.coalesced, None
        work = end(group, *args, **kwargs)
        for job in jobs or ():
            job()
        return work

    for name, method in zip(private.COALESCING, (hold, release), strict=True):
        setattr(dist.ProcessGroup, name, method)
