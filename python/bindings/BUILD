load("//tools/rules:cc.bzl", "samebits_library")

package(default_visibility = ["//python/samebits:__pkg__"])

exports_files(glob(["*_module.cc"]))

samebits_library(
    name = "bridge",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_module.cc"],
    ),
    hdrs = glob(["*.h"]),
    linkopts = ["-ldl"],
    deps = [
        "//cc:core",
        "@dlpack",
        "@python//:headers",
    ],
)
