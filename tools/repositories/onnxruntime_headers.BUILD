load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "onnxruntime_headers",
    hdrs = glob(["include/**/*.h"]),
    includes = ["include/core/session"],
    visibility = ["//visibility:public"],
)
