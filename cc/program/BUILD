load("//tools/rules:cc.bzl", "samebits_library")

samebits_library(
    name = "program",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    copts = ["-O2"],  # The kernels do the work.
    visibility = ["//cc/serve:__pkg__"],
    deps = ["//cc/ops"],
)
