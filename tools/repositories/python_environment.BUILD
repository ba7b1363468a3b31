load("@bazel_tools//tools/python:toolchain.bzl", "py_runtime_pair")
load("@rules_python//python:defs.bzl", "py_runtime")

# The path holds a hash of the pins, so a new pin runs the tests again. A virtual environment sees
# no packages but its own, and pip has compiled their bytecode.
py_runtime(
    name = "runtime",
    interpreter_path = "%{folder}/bin/python",
    python_version = "PY3",
    stub_shebang = "#!%{folder}/bin/python",
)

py_runtime_pair(
    name = "runtimes",
    py3_runtime = ":runtime",
    visibility = ["//visibility:public"],
)
