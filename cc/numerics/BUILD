load("//tools/rules:cc.bzl", "samebits_library")

samebits_library(
    name = "numerics",
    hdrs = glob(["*.h"]),
    visibility = ["//cc/kernels:__pkg__"],
)
