load("//tools/rules:cc.bzl", "samebits_library")

samebits_library(
    name = "core",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    linkopts = ["-pthread"],
    visibility = ["//cc:__subpackages__"],
    deps = ["@dlpack"],
)
