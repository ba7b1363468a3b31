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
    # A file that is not listed is compiled alone.
    units = {
        "elements": [
            "closeness.cu",
            "memory.cu",
            "progression.cu",
            "random.cu",
        ],
        "indices": [
            "bags.cu",
            "distances.cu",
            "indices.cu",
            "scatter.cu",
            "select.cu",
        ],
        "forward": [
            "recurrent_forward.cu",
            "recurrent_rows.cu",
        ],
        "backward": [
            "recurrent_backward.cu",
            "thin.cu",
        ],
        "warps": [
            "attention.cu",
            "channels.cu",
            "embedding.cu",
            "reduce.cu",
            "rows.cu",
            "scan.cu",
        ],
    },
    deps = ["//cc/kernels"],
)

samebits_library(
    name = "no_device",
    srcs = ["no_device.cc"],
    deps = ["//cc/kernels"],
)
