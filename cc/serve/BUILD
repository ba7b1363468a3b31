load("//tools/rules:cc.bzl", "samebits_library")

samebits_library(
    name = "serve",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    implementation_deps = [
        "//cc/program",
        "@nlohmann_json",
    ],
    visibility = ["//cc:__pkg__"],
    deps = ["//cc/ops"],
)
