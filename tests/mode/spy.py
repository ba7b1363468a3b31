"""Finds arithmetic among the operators that are left to torch, without asking our own table.

An operator only moves numbers if scrambling the bits that go in scrambles those that come out in
the same way, apart from any zeros and ones that it adds.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

_WORDS = {2: torch.int16, 4: torch.int32, 8: torch.int64}
# Their results hold nothing, or what else lies in the storage.
_WITHOUT_VALUES = ("empty", "new_empty", "resize", "set_", "_efficientzero", "as_strided_scatter")


def _is_floating(x):
    return torch.is_tensor(x) and (x.is_floating_point() or x.is_complex())


def _parts(x):
    return torch.view_as_real(x.resolve_conj()) if x.is_complex() else x


def _words(x):
    return x.view(_WORDS[x.element_size()])


def _scrambled(x):
    if not _is_floating(x):
        return x
    if x.is_complex():
        return torch.view_as_complex(_scrambled(_parts(x)).contiguous())
    words = _words(x) * 29 + 12345
    return ((words ^ words >> 7) * 31).view(x.dtype)


def _follows(plain, scrambled):
    if not _is_floating(plain):
        return torch.equal(plain, scrambled) if torch.is_tensor(plain) else plain == scrambled
    if plain.shape != scrambled.shape:
        return False
    plain, scrambled = _parts(plain), _parts(scrambled)
    is_constant = (_words(plain) == _words(scrambled)) & ((_words(plain) == 0) | (plain == 1))
    return bool((is_constant | (_words(_scrambled(plain)) == _words(scrambled))).all())


def _only_moves(func, args, kwargs):
    def run(change):
        copies = tree_map(lambda x: change(x.clone()) if torch.is_tensor(x) else x, (args, kwargs))
        return tree_leaves(func(*copies[0], **copies[1]))

    with torch.random.fork_rng(devices=[]):
        plain = run(lambda x: x)
        if any(torch.is_tensor(x) and x.is_meta for x in plain):  # Forward mode's zeros make these.
            return True
        if not any(map(_is_floating, [*plain, *tree_leaves((args, kwargs))])):
            return True
        return all(map(_follows, plain, run(_scrambled)))


class Spy(TorchDispatchMode):
    """Lies under our dispatch mode, and so sees what that leaves to torch."""

    def __init__(self):
        super().__init__()
        self.arithmetic = set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        is_view = func.is_view and name != "to"
        exempt = is_view or func.namespace == "samebits" or name.startswith(_WITHOUT_VALUES)
        if not (exempt or _only_moves(func, args, kwargs)):
            self.arithmetic.add(name)
        return func(*args, **kwargs)
