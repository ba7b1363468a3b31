"""Changes to a graph that spare copies, and change no bit."""

from collections.abc import Sequence

from samebits._program.graph import Graph, Statement, Value, are_same
from samebits._program.moves import formula

# The place of each one's `channels_last`.
_FLAGS = {"_convolution": 9, "_channel_lines": 1, "_max_pool": 6, "_mean_pool": 8, "_resample": 5}


def _replace(statement: Statement, by: Value) -> None:
    """Makes a statement a view of another's value."""
    statement.name, statement.arguments = (
        "reshape",
        [by, by.graph.argument(statement.results[0].shape)],
    )


def _shared_heads(value: Value) -> Value | None:
    """The (batch, heads, copies, ...) that a model has copied its key or value from, if it has."""
    if value.statement.name != "reshape" or value.rank != 4:
        return None
    copies: Value = value.statement.arguments[0]
    is_repeat = copies.statement.name == "expand" and copies.rank == 5
    kept = value.shape[:1] + value.shape[2:], copies.shape[:1] + copies.shape[3:]
    return copies if is_repeat and are_same(*kept) else None


def _attend_in_place(statement: Statement) -> None:
    query, key, value, bias, *options = statement.arguments
    keys, values = _shared_heads(key), _shared_heads(value)
    if keys is None or values is None or not are_same(keys.shape[:3], values.shape[:3]):
        return
    leading = keys.shape[:3]
    if bias is not None:
        bias = bias.expand((*query.shape[:3], key.shape[2]))
        bias = bias.reshape((*leading, *bias.shape[2:]))
    arguments = query.reshape((*leading, *query.shape[2:])), keys, values, bias, *options
    shape = (*leading, query.shape[2], value.shape[3])
    _replace(
        statement, query.graph.tensor("_attention", *arguments, shape=shape, dtype=query.dtype)
    )


def _multiply_by_weight(statement: Statement) -> None:
    """As `linear`, whose weight can be packed."""
    input, other = statement.arguments
    if other.rank == 2 and not other.statement.varies:
        statement.name, statement.arguments = "linear", [input, other.permute((1, 0))]


def _draw_as_map(statement: Statement) -> None:
    """Batch norm in evaluation, which can then join the activation and the sum after it."""
    input, _, unit, *numbers = statement.arguments
    if unit is None and len(numbers) == 3 and input.rank == 4:
        shaped = (each.reshape((input.shape[1], 1, 1)) for each in numbers)
        steps = "subtract $0 $1; multiply_add %0 $2 $3"
        found = formula(steps, input.dtype, input, *shaped).statement
        statement.name, statement.arguments = found.name, list(found.arguments)


def simplify(graph: Graph) -> None:
    """Has attention read shared heads where they lie, and products take their weights packed."""
    for statement in list(graph.statements):
        if statement.name == "_attention":
            _attend_in_place(statement)
        elif statement.name == "_channel_lines":
            _draw_as_map(statement)
        elif statement.name == "matmul":
            _multiply_by_weight(statement)


def keep_channels_last(statements: Sequence[Statement]) -> None:
    """From each convolution of images on. Its product is fastest with the channels side by side."""
    last: set[Value] = set()
    for statement in statements:
        result = statement.results[0] if statement.results else None
        if result is None or result.rank != 4:
            continue
        follows = any(each in last for each in statement.operands())
        if statement.name in _FLAGS:
            follows |= statement.name == "_convolution"
            statement.arguments[_FLAGS[statement.name]] = follows
        if follows and statement.name in (*_FLAGS, "_map", "concatenate", "slice"):
            last.update(statement.results)


def grow_in_place(value: Value) -> Sequence[int]:
    """If an output continues an input along a dim that varies, makes it a cache.

    Returns:
        The order of the output's dims in memory.
    """
    statement = value.statement
    if statement.name == "concatenate" and len(statement.arguments) == 3:
        dim, old, new = statement.arguments
        if old.statement.name == "input" and old.statement.arguments[2][dim] == -1:
            statement.name, statement.arguments = "append", [old, new, dim]
    first = statement.arguments[2] if statement.name == "append" else 0
    return sorted(range(value.rank), key=lambda dim: dim != first)
