"""The optimizers as torch's documentation states them, in wider floats."""

import numpy as np

from tests.references import wide


def _gradient(param, grad, penalty, maximize):
    grad = -grad if maximize else grad
    return grad + penalty * param if penalty else grad


def sgd_step(param, grad, buffer, first, lr, momentum, dampening, decay, nesterov, maximize):
    grad = _gradient(param, grad, decay, maximize)
    if momentum == 0:
        return [param - lr * grad]
    buffer = grad if first else momentum * buffer + (1 - dampening) * grad
    return [param - lr * (grad + momentum * buffer if nesterov else buffer), buffer]


def adam_step(param, grad, m, v, largest, step, lr, beta1, beta2, eps, decay, decoupled, maximize):
    beta1, beta2 = np.longdouble(beta1), np.longdouble(beta2)
    grad = _gradient(param, grad, 0 if decoupled else decay, maximize)
    m = m + (1 - beta1) * (grad - m)
    v = beta2 * v + (1 - beta2) * grad * grad
    used = v if largest is None else np.maximum(largest, v)
    change = lr * m / (1 - beta1**step) / (np.sqrt(used / (1 - beta2**step)) + eps)
    param = param * (1 - lr * decay if decoupled else 1) - change
    return [param, m, v] if largest is None else [param, m, v, used]


@np.errstate(all="ignore")
def check(case, result):
    expected = globals()[case.operator](*wide.widened(case.arguments()))
    for actual, exact in zip(
        result if isinstance(result, tuple) else [result], expected, strict=True
    ):
        wide.assert_close(actual, exact, np.dtype(case.dtype), scale=1, epsilons=4)
