load("//tools/rules:python.bzl", "samebits_py_library")

samebits_py_library(
    name = "gpu_kit",
    srcs = glob(["*.py"]),
    visibility = ["//tools/tests:__pkg__"],
)
