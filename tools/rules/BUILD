load(":precompiled.bzl", "precompiled_header")

exports_files([
    "core_exports.lds",
    "module_exports.lds",
    "pytest_main.py",
])

precompiled_header(
    name = "precompiled",
    visibility = ["//visibility:public"],
)
