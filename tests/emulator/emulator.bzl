"""Tests that run CUDA kernels on the emulated GPU."""

load("//tools/rules:cc.bzl", "samebits_cc_test")
load("//tools/rules:cuda.bzl", "cuda_ptx")
load("//tools/rules:python.bzl", "pytest_test", "samebits_py_binary")

def _reads(ptx, data = [], env = {}, **kwargs):
    paths = {"SAMEBITS_EMULATED_PTX": "$(rootpaths {})".format(ptx)}
    return dict(data = [ptx] + data, env = paths | env, **kwargs)

def emulated_cc_test(name, deps, **kwargs):
    """A GoogleTest test in which the kernels among `deps` run on the emulated GPU."""
    cuda_ptx(name = name + ".ptx", testonly = True, deps = deps)
    samebits_cc_test(
        name = name,
        deps = deps + [Label("//tests/emulator")],
        **_reads(name + ".ptx", **kwargs)
    )

def emulated_pytest_test(name, deps = [], **kwargs):
    """A pytest test that imports tests.emulator.gpu, and only then samebits."""
    pytest_test(
        name = name,
        deps = deps + [Label("//tests/emulator:gpu")],
        **_reads(Label("//tests/emulator:shipped_ptx"), **kwargs)
    )

def emulated_py_binary(name, **kwargs):
    """A program that does likewise, under `bazel run`."""
    samebits_py_binary(
        name = name,
        deps = [Label("//tests/emulator:gpu")],
        **_reads(Label("//tests/emulator:shipped_ptx"), **kwargs)
    )
