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

exports_files(["LICENSE"])

# nanobind holds a copy of this library, whose licence is only in the comment that opens a header.
genrule(
    name = "robin_map_license",
    srcs = ["ext/robin_map/include/tsl/robin_map.h"],
    outs = ["robin_map/LICENSE"],
    cmd = r"sed -E '1d; /\*\//Q; s/^ \* ?//' $< >$@",
    visibility = ["//visibility:public"],
)
