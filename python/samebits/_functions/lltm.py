"""The LLTM, as functions."""

from samebits._core.types import Array
from samebits._functions.calls import call


def lltm_cell(
    input: Array, weights: Array, bias: Array, old_h: Array, old_cell: Array
) -> tuple[Array, Array]:
    """One step of the LLTM, a recurrent cell with no forget gate.

    With z0, z1 and z2 the three blocks of z = [old_h, input] · weightsᵀ + bias:

        new_cell = old_cell + elu(z2) · sigmoid(z0)
        new_h = tanh(new_cell) · sigmoid(z1)

    Args:
        input: (B, F), floating.
        weights: (3S, S + F), with the state's columns first.
        bias: (3S,) or (1, 3S).
        old_h: (B, S).
        old_cell: (B, S).

    Returns:
        `(new_h, new_cell)`, each (B, S).

    Raises:
        Error: If a shape, dtype or device does not match.

    Example:
        >>> state = torch.zeros(1, 2)
        >>> samebits.lltm_cell(torch.ones(1, 2), torch.zeros(6, 4), torch.ones(6), state, state)
        (tensor([[0.4560, 0.4560]]), tensor([[0.7311, 0.7311]]))
    """
    _, new_h, new_cell, _ = call("lltm_cell", input, old_h, old_cell, weights, bias, False)
    return new_h, new_cell


def lltm(
    input: Array, weights: Array, bias: Array, h0: Array, c0: Array
) -> tuple[Array, Array, Array]:
    """The LLTM over whole sequences, with the same bits as a loop over `lltm_cell`.

    The time loop is one native call, forward and backward. Without gradients it keeps no
    activations.

    Args:
        input: (T, B, F), floating.
        weights: (3S, S + F), with the state's columns first.
        bias: (3S,) or (1, 3S).
        h0: (B, S).
        c0: (B, S).

    Returns:
        `(output, h, c)`: h at every step, (T, B, S), and the last state.

    Raises:
        Error: If a shape, dtype or device does not match.

    Example:
        >>> zeros = torch.zeros(4, 2)
        >>> output, h, c = samebits.lltm(
        ...     torch.ones(10, 4, 3), torch.ones(6, 5), torch.ones(6), zeros, zeros
        ... )
        >>> output.shape, torch.equal(output[-1], h)
        (torch.Size([10, 4, 2]), True)
    """
    output, h, c, _ = call("lltm", input, h0, c0, weights, bias, None, None, None, False, False)
    return output, h, c
