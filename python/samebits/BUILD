load("//tools/rules:cc.bzl", "samebits_shared_library")
load("//tools/rules:python.bzl", "python_extension", "samebits_py_library")

BINDINGS = [
    "nanobind",
    "pybind11",
]

samebits_shared_library(
    name = "core",
    visibility = ["//tests/audit:__pkg__"],
    deps = ["//cc:samebits"],
)

[
    python_extension(
        name = "_" + binding,
        srcs = ["//python/bindings:{}_module.cc".format(binding)],
        core = ":core",
        deps = [
            "//python/bindings:bridge",
            "@" + binding,
        ],
    )
    for binding in BINDINGS
]

samebits_py_library(
    name = "samebits",
    srcs = glob(["**/*.py"]),
    data = glob([
        "*.pyi",
        "**/*.json",
    ]) + [
        "py.typed",
        ":core",
    ] + ["_" + binding for binding in BINDINGS],
    visibility = ["//visibility:public"],
)
