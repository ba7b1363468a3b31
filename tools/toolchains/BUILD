# The environment behind this is installed only when a Python program is built.
toolchain(
    name = "python",
    toolchain = "@python_environment//:runtimes",
    toolchain_type = "@bazel_tools//tools/python:toolchain_type",
)
