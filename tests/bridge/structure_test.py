"""The package's layers, and its use of torch's private names."""

import ast
import graphlib
import pickle
import re
from pathlib import Path

import pytest

import samebits
from samebits._torch import private

ROOT = Path(samebits.__file__).parent
SOURCES = {
    ".".join(("samebits", *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(
        ".__init__"
    ): ast.parse(path.read_bytes())
    for path in ROOT.rglob("*.py")
}
# Lowest first. A module imports from its own layer and from those before it.
LAYERS = [
    "_core",
    "_torch",
    "_functions",
    "_lowerings",
    "nn optim testing distributed",
    "_convert _mode _catalogue _released",
    "_program",
    "_cli",
    "__main__ _startup",
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names.split()}


def imports(tree):
    """Those within functions too, but not those that only a type checker follows."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            for each in node.names:
                whole = f"{node.module}.{each.name}"
                yield whole if whole in SOURCES or "samebits" not in whole else node.module
        elif not (isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test)):
            yield from imports(node)


GRAPH = {name: set(imports(tree)) & set(SOURCES) for name, tree in SOURCES.items()}


def test_no_import_circle():
    assert len(list(graphlib.TopologicalSorter(GRAPH).static_order())) == len(SOURCES) > 50


def test_imports_go_down():
    def level(module):
        return LEVELS[module.split(".")[1]] if "." in module else LEVELS["_cli"]

    assert not [(a, b) for a, needs in GRAPH.items() for b in needs if level(b) > level(a)]


def test_the_core_imports_no_torch():
    core = [tree for name, tree in SOURCES.items() if name.startswith("samebits._core")]
    assert not [each for tree in core for each in imports(tree) if each.startswith("torch")]


def test_this_torch_has_every_private_name():
    assert not private.MISSING


def test_a_private_name_that_torch_lacks_is_named(monkeypatch):
    monkeypatch.setattr(private, "MISSING", [])
    absent = private._find("torch._C:_no_such_name")
    assert private.MISSING == ["torch._C._no_such_name"]
    with pytest.raises(samebits.Error, match=r"needs torch\._C\._no_such_name"):
        absent()


def test_private_names_stand_in_one_file():
    def private_names(tree):
        dotted = [ast.unparse(each) for each in ast.walk(tree) if isinstance(each, ast.Attribute)]
        return [
            name for name in (*dotted, *imports(tree)) if re.match(r"_?torch\b.*\._[a-zA-Z]", name)
        ]

    # Operators are named as the dispatcher names them.
    found = {
        name: [each for each in private_names(tree) if ".ops." not in each]
        for name, tree in SOURCES.items()
    }
    assert not {name: each for name, each in found.items() if each and name != private.__name__}


@pytest.mark.parametrize(
    ("module", "name", "expected"),
    [
        ("_elementwise", "tanh", samebits.tanh),
        ("_normalization", "softmax", samebits.softmax),
        ("_reproducible", "audit", samebits.audit),
        ("_audit", "Audit", type(samebits.audit(int))),
        ("_errors", "BadValueError", samebits._core.errors.BadValueError),
    ],
)
def test_released_pickles_find_what_has_moved(module, name, expected):
    assert pickle.loads(f"csamebits.{module}\n{name}\n.".encode()) is expected
