load("//tools/rules:cc.bzl", "samebits_library")
load("//tools/rules:umbrella.bzl", "umbrella_header")

umbrella_header(
    name = "umbrella",
    out = "samebits.h",
    library = "//cc/serve",
)

# Everything but the CUDA runtime, for which the tests have a stand-in.
samebits_library(
    name = "core",
    hdrs = ["samebits.h"],
    visibility = [
        "//python:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = ["//cc/serve"],
)

samebits_library(
    name = "samebits",
    visibility = ["//visibility:public"],
    deps = [":core"] + select({
        "//tools:cuda_enabled": ["@cuda//:runtime"],
        "//conditions:default": [],
    }),
)
