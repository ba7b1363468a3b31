load("//tools/rules:cc.bzl", "samebits_library")

samebits_library(
    name = "ops",
    srcs = glob(["**/*.cc"]),
    hdrs = glob(["**/*.h"]),
    defines = select({
        "//tools:cuda_enabled": ["SAMEBITS_WITH_CUDA=true"],
        "//conditions:default": ["SAMEBITS_WITH_CUDA=false"],
    }),
    visibility = ["//cc:__subpackages__"],
    deps = [
        "//cc/cpu",
        "//cc/kernels",
    ] + select({
        "//tools:cuda_enabled": ["//cuda"],
        "//conditions:default": ["//cuda:no_device"],
    }),
)
