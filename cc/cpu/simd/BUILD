load("//tools/rules:cc.bzl", "simd_library")

simd_library(
    name = "simd",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//cc/cpu:__pkg__"],
    deps = ["//cc/kernels"],
)
