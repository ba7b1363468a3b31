load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "nanobind",
    srcs = ["src/nb_combined.cpp"],
    hdrs = glob(["include/**"]),
    copts = [
        "-std=c++20",
        "-fno-strict-aliasing",
        "-fvisibility=hidden",
    ],
    includes = [
        "ext/robin_map/include",
        "include",
    ],
    linkstatic = True,
    local_defines = ["NB_BUILD"],
    textual_hdrs = glob([
        "ext/**/*.h",
        "src/*.cpp",
        "src/*.h",
    ]),
    visibility = ["//visibility:public"],
    deps = ["@python//:headers"],
)
