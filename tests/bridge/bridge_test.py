"""How tensors, arrays and errors cross between Python and the core."""

import concurrent.futures
import ctypes
import gc
import sys
import threading
import weakref

import numpy as np
import pytest
import torch

import samebits
from samebits._core import native
from tests.bits import assert_same

X = np.linspace(-2, 2, 12, dtype=np.float32).reshape(3, 4)


@pytest.fixture(autouse=True, params=native.BINDINGS)
def binding(request):
    with native.using(binding=request.param):
        assert samebits.info()["binding"] == request.param
        assert type(native.raw["exp"]).__module__ == {"nanobind": "nanobind"}.get(
            request.param, "builtins"
        )
        yield


class _Managed(ctypes.Structure):
    """The leading fields of a DLManagedTensorVersioned."""

    _fields_ = (
        ("header", ctypes.c_uint64 * 4),
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_ndim_dtype", ctypes.c_int32 * 3),
        ("shape", ctypes.c_uint64),
        ("strides", ctypes.c_uint64),
        ("byte_offset", ctypes.c_uint64),
    )


class Producer:
    """Offers an array through `__dlpack__` alone, after `edit` has changed its description."""

    def __init__(self, array, edit):
        self.array, self.edit = array, edit

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__(**options)
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        pointer = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
        self.edit(_Managed.from_address(pointer(capsule, b"dltensor_versioned")))
        return capsule


def test_results_are_of_the_arguments_kind_and_writable():
    array, tensor = samebits.exp(X), samebits.exp(torch.from_numpy(X))
    assert type(array) is np.ndarray and type(tensor) is torch.Tensor
    assert_same(tensor, array)
    array += 1
    assert type(samebits.exp(torch.nn.Parameter(tensor, requires_grad=False))) is torch.Tensor


def test_arrays_may_be_mixed_with_tensors():
    weight = torch.ones(4, 2, requires_grad=True)
    samebits.matmul(X[::-1], weight).sum().backward()
    torch.testing.assert_close(weight.grad[:, 0], torch.from_numpy(X.sum(0)))


def _read_only():
    array = X.copy()
    array.flags.writeable = False
    return array


def _field():
    records = np.zeros(X.shape, [("tag", "u1"), ("value", "f4")])
    records["value"] = X
    return records["value"]


def _offset(managed):
    managed.data -= 20
    managed.byte_offset = 20
    managed.strides = 0


@pytest.mark.parametrize(
    "make",
    [
        _read_only,
        _field,
        lambda: X.astype(">f4"),
        lambda: X[::-1, ::-1].copy()[::-1, ::-1],
        lambda: Producer(X, _offset),
        lambda: torch.complex(torch.zeros(3, 4), -torch.from_numpy(X)).conj().imag,
        lambda: torch.from_numpy(X).T.contiguous().T,
    ],
)
def test_every_form_is_read_with_its_true_values(make):
    assert_same(samebits.tanh(make()), samebits.tanh(X))


def test_a_tensor_of_zeros_without_memory():
    assert_same(samebits.exp(torch._efficientzerotensor(3)), torch.ones(3))
    with pytest.raises(samebits.Error, match="no data"):
        native.raw["exp"](torch._efficientzerotensor(3))


def test_meta_tensors_give_shapes():
    result = samebits.matmul(torch.empty(2, 3, device="meta"), torch.empty(3, 5, device="meta"))
    assert result.is_meta and result.shape == (2, 5)


@pytest.mark.parametrize(
    ("value", "kind", "message"),
    [
        ([1.0], TypeError, "input cannot be this list"),
        (1.0, TypeError, "input must be a tensor or an array, got a float"),
        ("1", TypeError, "input must be a tensor or an array, got a string"),
        (object(), TypeError, "input cannot be of type object"),
        (np.arange(3), TypeError, "input must be .*float32 or float64, got int64"),
        (np.array(["a"]), TypeError, "input is not a dense tensor"),
        (np.ma.masked_array(X), TypeError, "input is a masked array"),
        (np.zeros((1,) * 17), ValueError, "input can have at most 16 dims"),
        (
            torch.zeros(2, dtype=torch.float8_e5m2),
            TypeError,
            "input has a dtype that samebits lacks",
        ),
        (torch.eye(2).to_sparse(), TypeError, "tensors must be dense"),
        (
            Producer(X, lambda m: setattr(m, "device_type", 8)),
            ValueError,
            "input must be on the CPU or",
        ),
        (
            Producer(X, lambda m: setattr(m, "device_type", 2)),
            TypeError,
            "input is a Producer on a GPU",
        ),
    ],
)
def test_what_cannot_be_read_is_refused(value, kind, message):
    with pytest.raises(kind, match=f"^exp: {message}") as caught:
        samebits.exp(value)
    assert isinstance(caught.value, samebits.Error) and isinstance(caught.value, RuntimeError)


@pytest.mark.parametrize("kind", [np.array, torch.tensor])
def test_out_may_be_strided_or_overlap_the_input(kind):
    expected = samebits.exp(X)
    out = kind(X.T.copy()).T
    assert samebits.exp(kind(X), out=out) is out
    assert_same(out, expected)
    flat = kind(np.append(X, np.float32(0)))
    samebits.exp(flat[:-1], out=flat[1:])
    assert_same(flat[1:], expected.ravel())
    square = kind(X[:, :3].copy())
    product = samebits.matmul(square, square)
    assert_same(samebits.matmul(square, square, out=square), product)


def test_an_empty_out_is_resized():
    assert_same(samebits.exp(torch.from_numpy(X), out=torch.empty(0)), samebits.exp(X))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (_read_only, "out is read-only"),
        (lambda: X.astype(">f4"), "out is not a dense tensor"),
        (lambda: X.T.copy(), r"out must have shape \(3, 4\)"),
        (lambda: X.astype(float), "out must be float32"),
        (lambda: torch.zeros(4).expand(3, 4), "must not share memory"),
        (lambda: torch.zeros(3, 4, requires_grad=True), "does not support gradients"),
        (lambda: torch._neg_view(torch.zeros(3, 4)), "negated or conjugated"),
    ],
)
def test_an_unfit_out_is_refused_and_left_alone(make, message):
    out = make()
    with pytest.raises(samebits.Error, match=message):
        samebits.exp(X, out=out)
    assert (out == make()).all()


def test_autograd_notices_a_write_through_out():
    weight, x = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (weight * x).sum()
    samebits.exp(torch.zeros(3), out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_no_reference_is_kept():
    for kind in (np.array, torch.tensor):
        x = kind(X)
        before = sys.getrefcount(x)
        result = weakref.ref(samebits.exp(x))
        with pytest.raises(samebits.Error):
            samebits.matmul(x, x)
        gc.collect()
        assert result() is None and sys.getrefcount(x) == before


def test_the_gil_is_released_and_memory_is_shared():
    """Another thread sees a product half written, which it could do neither way otherwise."""
    a, out = np.ones((1200, 1200), np.float32), np.zeros((1200, 1200), np.float32)
    done, seen = threading.Event(), threading.Event()

    def watch():
        while not done.is_set():
            if 0 < out[0, 0] < 1200:
                seen.set()

    with native.using(threads=1), concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(watch)
        for _ in range(50):
            if not seen.is_set():
                samebits.matmul(a, a, out=out)
        done.set()
    assert seen.is_set()


def test_calls_from_many_threads():
    operands = [torch.randn(100 + i, 100 + i) for i in range(8)] * 8
    expected = [samebits.matmul(a, a) for a in operands]
    with native.using(threads=3), concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(samebits.matmul, operands, operands)), expected)
