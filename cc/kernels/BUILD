load("//tools/rules:cc.bzl", "samebits_library")

samebits_library(
    name = "kernels",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//cc/cpu:__subpackages__",
        "//cc/ops:__pkg__",
        "//cuda:__pkg__",
    ],
    deps = [
        "//cc/core",
        "//cc/numerics",
    ],
)
