load("//tools/rules:cc.bzl", "samebits_library")

samebits_library(
    name = "cpu",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//cc/ops:__pkg__",
        "//tests/cc:__pkg__",
    ],
    deps = [
        "//cc/cpu/simd",
        "//cc/kernels",
    ],
)
