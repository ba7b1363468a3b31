"""Gradients of a batch that is cut into a fixed number of shards."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import cast

import torch
import torch.distributed as dist
from torch import Tensor

import samebits._torch.operators  # noqa: F401
from samebits._core import native
from samebits._core.errors import BadTypeError, BadValueError
from samebits.distributed import _tree
from samebits.distributed._links import exchange
from samebits.distributed._tree import Terms


class ShardedGradients:
    """Computes a batch's gradients with the same bits on any number of processes.

    It takes the place of DistributedDataParallel and of `loss.backward()`. The batch is cut into
    `shards` equal parts, the ranks share them out, and the parts' gradients are added in a fixed
    tree over shard numbers. Without a process group, one process computes them all.

    Args:
        parameters: All float32 or all float64, on one device. They are set to rank 0's values.
            Those that require no gradient are otherwise left out.
        shards: Part of the result, as the batch size is. Ranks beyond this number compute nothing.
        group: The process group. By default it is the world, if there is one.

    Example:
        >>> model = samebits.nn.Linear(4, 3)
        >>> sharded = samebits.distributed.ShardedGradients(model.parameters(), shards=4)
        >>> x, y = samebits.randn(8, 4), torch.arange(8) % 3
        >>> loss = sharded.backward(lambda x, y: samebits.cross_entropy(model(x), y), x, y)
        >>> model.weight.grad.shape
        torch.Size([3, 4])
    """

    def __init__(
        self, parameters: Iterable[Tensor], shards: int, group: "dist.ProcessGroup | None" = None
    ) -> None:
        every = list(dict.fromkeys(parameters))
        self._parameters = [each for each in every if each.requires_grad]
        if not isinstance(shards, int) or shards < 1:
            raise BadValueError(f"ShardedGradients: shards must be at least 1, got {shards!r}")
        if not self._parameters:
            raise BadValueError("ShardedGradients: no parameter requires a gradient")
        kinds = {(each.dtype, each.device) for each in self._parameters}
        if len(kinds) > 1 or self._parameters[0].dtype not in (torch.float32, torch.float64):
            raise BadTypeError(
                "ShardedGradients: parameters must be all float32 or all float64, on one device, "
                f"got {sorted(map(str, kinds))}"
            )
        self._shards = shards
        self._group = group
        joined = dist.is_available() and dist.is_initialized()
        self._rank = dist.get_rank(group) if joined else 0
        self._ranks = dist.get_world_size(group) if joined else 1
        if self._rank < 0:
            raise BadValueError("ShardedGradients: this process is not in the group")

        # A shard's terms are its gradients and its loss. Between ranks they travel as one vector,
        # with a count of 1 for each that is present, and padding up to a multiple of the ranks.
        self._sizes = [each.numel() for each in self._parameters] + [1, len(self._parameters) + 1]
        self._sizes.append(-sum(self._sizes) % self._ranks)
        if self._ranks > 1:
            self._start_alike(every)

    def _integers(self, values: list[int]) -> Tensor:
        return torch.tensor(values, dtype=torch.int64, device=self._parameters[0].device)

    def _start_alike(self, every: list[Tensor]) -> None:
        forms = repr([(each.dtype, each.shape, each.requires_grad) for each in every])
        mine = self._integers([self._shards, zlib.crc32(forms.encode())])
        found = [torch.empty_like(mine) for _ in range(self._ranks)]
        with exchange("ShardedGradients"):
            dist.all_gather(found, mine, self._group)
        if not all(torch.equal(each, mine) for each in found):
            raise BadValueError(
                "ShardedGradients: every rank must give the same shards, and parameters of the "
                f"same shapes and dtypes; their shards are {[int(each[0]) for each in found]}"
            )
        for parameter in every:
            values = parameter.detach().contiguous()
            with exchange("ShardedGradients"):
                dist.broadcast(values, group=self._group, group_src=0)
            parameter.detach().copy_(values)

    def backward(self, loss: Callable[..., Tensor], *batch: Tensor, dim: int = 0) -> Tensor:
        """Adds the gradient of the mean of the shards' losses to each parameter's `grad`.

        Every rank calls this with the same whole batch. While a shard runs, torch's CPU generator
        is seeded from the shard's number and one draw of rank 0's, so dropout does not depend on
        which rank has the shard.

        Args:
            loss: Takes one shard of each tensor of the batch, and returns its loss as one number.
            *batch: Tensors whose size in `dim` is a multiple of the number of shards.
            dim: The dim of the batch.

        Returns:
            The mean of the shards' losses.

        Raises:
            Error: If another rank dies, or is silent for the process group's timeout.
        """
        for each in batch:
            has_dim = isinstance(each, Tensor) and -each.dim() <= dim < each.dim()
            if not has_dim or each.shape[dim] % self._shards:
                raise BadValueError(
                    f"ShardedGradients: the batch must be tensors whose dim {dim} is a multiple of "
                    f"{self._shards} shards, got {getattr(each, 'shape', type(each).__name__)}"
                )
        if not batch:
            raise BadValueError("ShardedGradients: backward needs a batch to cut into shards")
        parts = list(zip(*(each.tensor_split(self._shards, dim) for each in batch), strict=True))
        seed = self._draw_seed()

        def leaf(node: range) -> Terms | None:
            if len(node) > 1:
                return None
            torch.default_generator.manual_seed(seed + node.start)
            return self._run_shard(loss, parts[node.start])

        earlier, state = [each.grad for each in self._parameters], torch.get_rng_state()
        try:
            sums = [_tree.add_up(node, leaf) for node in self._subtrees(self._rank)]
        finally:
            torch.set_rng_state(state)
            for parameter, grad in zip(self._parameters, earlier, strict=True):
                parameter.grad = grad
        total = sums[0] if self._ranks == 1 else self._add_across_ranks(sums)
        return self._hand_out(total)

    def _draw_seed(self) -> int:
        seed = torch.randint(1 << 62, (), device="cpu")
        if self._ranks > 1:
            seed = seed.to(self._parameters[0].device)
            with exchange("ShardedGradients"):
                dist.broadcast(seed, group=self._group, group_src=0)
        return int(seed)

    def _subtrees(self, rank: int) -> list[range]:
        return _tree.subtrees(range(self._shards), _tree.shards_of(rank, self._ranks, self._shards))

    def _run_shard(self, loss: Callable[..., Tensor], part: Sequence[Tensor]) -> Terms:
        for parameter in self._parameters:
            parameter.grad = None  # Or torch would do the adding.
        first = self._parameters[0]
        value = loss(*part)
        if not isinstance(value, Tensor) or value.numel() != 1 or value.dtype != first.dtype:
            raise BadValueError(
                f"ShardedGradients: loss must return one {first.dtype} number, got {value!r}"
            )
        if value.requires_grad:
            value.backward()  # type: ignore[no-untyped-call]
        return [*(each.grad for each in self._parameters), value.detach().reshape(())]

    def _as_vector(self, terms: Terms) -> Tensor:
        first = self._parameters[0]
        # Adding −0 changes nothing, not even a zero's sign.
        parts = [
            first.new_full((size,), -0.0) if each is None else each.reshape(-1)
            for each, size in zip(terms, self._sizes, strict=False)
        ]
        counts = first.new_tensor([each is not None for each in terms])
        return torch.cat([*parts, counts, first.new_zeros(self._sizes[-1])])

    def _as_terms(self, vector: Tensor) -> Terms:
        *parts, counts, _ = vector.split(self._sizes)  # type: ignore[no-untyped-call]
        shapes = [*(each.shape for each in self._parameters), ()]
        return [
            part.view(shape) if count else None
            for part, shape, count in zip(parts, shapes, counts.tolist(), strict=True)
        ]

    def _add_across_ranks(self, sums: list[Terms]) -> Terms:
        """Each rank gets one slice of every subtree's sum, finishes the tree and shares it."""
        nodes = [self._subtrees(rank) for rank in range(self._ranks)]
        order = [node for theirs in nodes for node in theirs]
        total = self._parameters[0].new_empty(self._ranks, sum(self._sizes) // self._ranks)
        slices = [self._as_vector(each).view_as(total) for each in sums]
        sent = torch.stack(slices, 1).flatten(0, 1) if slices else total[:0]
        received = total.new_empty(len(order), total.shape[1])
        with exchange("ShardedGradients"):
            dist.all_to_all_single(
                received,
                sent,
                [len(each) for each in nodes],
                [len(sums)] * self._ranks,
                self._group,
            )
        known: dict[range, Terms] = {node: [row] for node, row in zip(order, received, strict=True)}
        (mine,) = _tree.add_up(range(self._shards), known.get)
        with exchange("ShardedGradients"):
            dist.all_gather(list(total), mine, self._group)
        return self._as_terms(total.flatten())

    def _hand_out(self, total: Terms) -> Tensor:
        for i, each in enumerate(total):
            total[i] = None if each is None else native.raw["divide_by_count"](each, self._shards)
        for parameter, grad in zip(self._parameters, total, strict=False):
            if parameter.grad is None:
                parameter.grad = grad
            elif grad is not None:
                native.raw["add"](parameter.grad, grad, parameter.grad)
        return cast(Tensor, total[-1])
