load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "highway",
    hdrs = glob(["include/**"]),
    includes = ["include"],
    visibility = ["//visibility:public"],
)

exports_files(["LICENSE"])
