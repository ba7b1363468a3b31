"""diff, on files that hold other things beside their tensors."""

import argparse
import collections
import dataclasses
import datetime
import enum
import functools
import os
import pickle
import random
import sys
from pathlib import Path, PurePosixPath

import numpy as np
import torch
from absl.testing import parameterized

from tests.cli.saving import DiffCase

FORMS = ("torch", "old torch", "torch, protocol 5", "pickle")


class Schedule(enum.Enum):
    LINEAR = 1
    COSINE = 2


@dataclasses.dataclass(frozen=True)
class Settings:
    value: object

    @dataclasses.dataclass
    class Nested:
        value: object


@dataclasses.dataclass(slots=True)
class Slotted:
    value: object


class Hyperparameters(dict):
    pass


class History(list):
    pass


class Wrapped(torch.Tensor):
    pass


class Node:
    def __init__(self, value):
        self.value, self.neighbours, self.edges = value, set(), {}


class Call:
    """Loading it would call the function."""

    def __init__(self, function, *args):
        self.reduced = function, args

    def __reduce__(self):
        return self.reduced


def graph(n):
    """Twelve objects that all refer to each other, by too many paths to follow."""
    nodes = [Node(0) for _ in range(12)]
    nodes[-1].value = n
    for node in nodes:
        node.edges = dict.fromkeys(nodes, 1)
        node.neighbours.add(nodes[0])
    return nodes[0]


def circle(n):
    values = [n]
    values.append({"all": values})
    return values


def layer(n):
    module = torch.nn.Sequential(torch.nn.Linear(1, 1, bias=False), torch.nn.ReLU())
    torch.nn.init.constant_(module[0].weight, n)
    return module


def wrapped(n):
    tensor = torch.ones(1).as_subclass(Wrapped)
    tensor.scale = torch.tensor(n)
    return tensor


# Each gives another value for 1 than for 2.
EXTRAS = {
    "Namespace": lambda n: argparse.Namespace(lr=0.1 * n),
    "Path": lambda n: Path("runs", str(n)),
    "NumPy float": lambda n: np.float64(0.5 * n),
    "NumPy bool": lambda n: np.bool_(n == 1),
    "NumPy string": lambda n: np.str_(n),
    "NumPy array": lambda n: np.float32([[1, 2], [3, n]]),
    "NumPy strings": lambda n: np.array(["a", str(n)]),
    "NumPy records": lambda n: np.array([(1, n)], [("a", "i4"), ("b", "f8")]),
    "NumPy dates": lambda n: np.array([1], f"M8[{n}s]"),
    "NumPy objects": lambda n: np.array([None, {"a": n}]),
    "NumPy dtype": lambda n: np.dtype(f"i{n}"),
    "NumPy state": lambda n: np.random.RandomState(n).get_state(),
    "NumPy generator": np.random.default_rng,
    "Python state": lambda n: random.Random(n).getstate(),
    "enum": Schedule,
    "dataclass": Settings,
    "nested class": Settings.Nested,
    "slots": Slotted,
    "another class": lambda n: (Settings, Settings.Nested)[n - 1](0),
    "dict's subclass": lambda n: Hyperparameters(lr=n),
    "list's subclass": lambda n: History([0, n]),
    "tensor in an object": lambda n: Settings(torch.tensor([n])),
    "tensor's subclass": wrapped,
    "module": layer,
    "class": lambda n: (torch.nn.ReLU, torch.nn.GELU)[n - 1],
    "partial": lambda n: functools.partial(round, ndigits=n),
    "method": lambda n: Node(n).__init__,
    "dtype": lambda n: (torch.float16, torch.bfloat16)[n - 1],
    "device": lambda n: torch.device("cuda", n),
    "size": lambda n: torch.Size([n]),
    "meta tensor": lambda n: torch.empty(n, device="meta"),
    "date": lambda n: datetime.datetime(2000, 1, n),
    "bytes": lambda n: [b"", bytes([255, n]), bytearray(), bytearray(b"\xfe")],
    "complex": lambda n: complex(0, n),
    "huge int": lambda n: 2**80 + n,
    "signed zero": lambda n: [float("nan"), (0.0, -0.0)[n - 1]],
    "set": lambda n: {"a", Schedule.LINEAR, Settings(0), (1, Settings(n))},
    "Counter": lambda n: collections.Counter([1, n]),
    "defaultdict": lambda n: collections.defaultdict(list, a=[n]),
    "deque": lambda n: collections.deque([0, n]),
    "objects as keys": lambda n: {Schedule.LINEAR: 0, Path("a"): 0, np.int64(3): n},
    "equal objects as keys": lambda n: {Settings.Nested: 0, Call(int): n, Call(int): 0},
    "tensors as keys": lambda n: {torch.ones(1): 0, torch.tensor([n]): 0},
    "circle": circle,
    "graph": graph,
}


class ObjectsTest(DiffCase):
    @parameterized.product(form=FORMS, extra=list(EXTRAS))
    def test_an_extra_is_compared_and_so_is_the_tensor_beside_it(self, form, extra):
        def saved(w, n):
            return self.write(form, {"w": torch.tensor([w]), "extra": EXTRAS[extra](n)})

        a = saved(1.0, 1)
        self.assertNotIn("not compared", self.assert_status(0, a, saved(1.0, 1)))
        self.assertStartsWith(self.assert_status(1, a, saved(2.0, 1)), "['w']: 1 of 1")
        self.assertStartsWith(self.assert_status(1, a, saved(1.0, 2)), "['extra']")

    @parameterized.parameters(*FORMS)
    def test_numpy_values_are_read_as_they_were_saved(self, form):
        x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
        arrays = [x, x.T, x.transpose(1, 0, 2), x.astype(">f4"), x[:0], x[1, 2, 3], x > 2]
        state = {str(i): each for i, each in enumerate(arrays)}
        plain = {key: np.array(each, each.dtype.name, order="C") for key, each in state.items()}
        text = self.assert_status(0, self.write(form, state), self.write("npz", plain))
        self.assertEqual(text, "7 same, 0 different\n")

    def test_the_protocol_does_not_matter(self):
        names = "Namespace", "Path", "NumPy state", "enum", "nested class", "bytes", "set", "module"
        paths = [self.write(form, [EXTRAS[name](1) for name in names]) for form in FORMS]
        for other in paths[1:]:
            self.assert_status(0, paths[0], other)

    def test_versions_of_python_and_numpy_do_not_matter(self):
        now = pickle.dumps([np.float32(1), np.ones(2), Path("a/b")], protocol=2)
        a, b = self.folder / "a", self.folder / "b"
        a.write_bytes(now.replace(b"pathlib._local", b"pathlib").replace(b"._core", b".core"))
        b.write_bytes(now.replace(b"pathlib\n", b"pathlib._local\n"))
        self.assertNotEqual(a.read_bytes(), b.read_bytes())
        self.assert_status(0, a, b)

    def test_reports_name_the_attribute_and_both_values(self):
        a, b = (
            self.write(
                "torch", {"args": argparse.Namespace(out=Path(x), act=act), "w": torch.ones(1)}
            )
            for x, act in (("a", torch.nn.ReLU), ("b", torch.nn.GELU))
        )
        activation = "torch.nn.modules.activation"
        self.assertEqual(
            self.assert_status(1, a, b).splitlines(),
            [
                f"['args']['out']: {PurePosixPath('a')!r}, expected {PurePosixPath('b')!r}",
                f"['args']['act']: {activation}.ReLU, expected {activation}.GELU",
                "no tensor differs, of 1: --tensors compares those alone",
                "1 same, 2 different",
            ],
        )

    def test_many_other_values_do_not_bury_the_tensors(self):
        a, b = (self.write("torch", [*[str(n)] * 50, *torch.full([30], n)]) for n in (1, 2))
        text = self.assert_status(1, a, b)
        self.assertEqual((text.count("'1', expected '2'"), text.count("1 of 1 elements")), (20, 30))
        self.assertEndsWith(text, "30 more differ, and are not tensors\n0 same, 80 different\n")

    def test_a_tensors_attributes_do_not_count_but_are_mentioned(self):
        def saved(note):
            tensors = [torch.ones(1), torch.nn.Parameter(torch.ones(1))]
            for each in tensors:
                each.note = note
            return self.write("torch", tensors)

        self.assertEqual(self.run_diff(saved(1), saved(1)), (0, "2 same, 0 different\n"))
        self.assertIn("which differ):\n  [0]\n  [1]", self.assert_status(0, saved(1), saved(2)))

    def test_only_tensors(self):
        state = {"w": torch.ones(1), "list": [1], "name": "a"}
        a = self.write("torch", state)
        for status, change in (
            (0, {"name": "b", "list": [2, 3], "more": Settings(1)}),
            (1, {"w": torch.zeros(1)}),
            (1, {"w": None}),
            (1, {"w": 1.0}),
            (1, {"name": Settings(np.ones(1))}),
            (1, {"list": [1, torch.ones(1)]}),
            (1, {"more": {"inner": torch.ones(1)}}),
        ):
            b = self.write("torch", state | change)
            self.assert_status(status, b, a, only_tensors=True)
            text = self.assert_status(status, a, b, only_tensors=True)
            self.assertEqual("not compared (not a tensor" in text, status == 0)
        none = self.write("torch", {"name": "a"})
        self.assertIn("found no tensor", self.assert_status(2, none, none, only_tensors=True))

    @parameterized.parameters(*FORMS, "npy", "npz")
    def test_nothing_is_run(self, form):
        made = self.folder / "made"
        calls = [Call(os.mkdir, str(made)), Call(exec, f"import os; os.mkdir({str(made)!r})")]
        for call in (*calls, Call(pickle.loads, pickle.dumps(calls[0]))):
            path = self.write(form, {"w": np.ones(1), "call": np.array([call])})
            self.assert_status(0, path, path)
        self.assertFalse(made.exists())

    def test_nothing_is_imported(self):
        self.assertNotIn("tabnanny", sys.modules)
        for module in (b"tabnanny", b"no.such.package"):
            path = self.folder / "a"
            path.write_bytes(pickle.dumps(Path(), protocol=2).replace(b"pathlib", module))
            self.assert_status(0, path, path)
        self.assertNotIn("tabnanny", sys.modules)
