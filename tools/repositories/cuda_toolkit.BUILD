load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "headers",
    hdrs = glob(["include/**"]),
    includes = [
        "include",
        "include/cccl",
    ],
)

cc_library(
    name = "runtime",
    srcs = ["lib/libcudart_static.a"],
    linkopts = [
        "-ldl",
        "-lpthread",
        "-lrt",
    ],
    linkstatic = True,
    deps = [":headers"],
    alwayslink = True,
)

filegroup(
    name = "nvcc",
    srcs = ["bin/nvcc"],
)

filegroup(
    name = "compiler_files",
    srcs = glob([
        "bin/**",
        "nvvm/bin/**",
        "nvvm/libdevice/**",
    ]),
)

exports_files(["LICENSE"])
