load("//tools/rules:cc.bzl", "samebits_library")
load("//tools/rules:cuda.bzl", "cuda_library")

package(default_visibility = ["//cc/ops:__pkg__"])

cuda_library(
    name = "cuda",
    srcs = glob(
        [
            "*.cc",
            "*.cu",
        ],
        exclude = ["no_device.cc"],
    ),
    hdrs = glob([
        "*.cuh",
        "*.h",
    ]),
    deps = ["//cc/kernels"],
)

samebits_library(
    name = "no_device",
    srcs = ["no_device.cc"],
    deps = ["//cc/kernels"],
)
