load("//tools/rules:cc.bzl", "samebits_binary")
load("//tools/rules:python.bzl", "samebits_py_binary")

samebits_binary(
    name = "libpeak.so",
    srcs = ["peak.cc"],
    linkopts = ["-pthread"],
    linkshared = True,
)

samebits_py_binary(
    name = "benchmarks",
    srcs = glob(["**/*.py"]),
    data = [":libpeak.so"],
    main = "__main__.py",
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//examples:char_training",
        "//python/samebits",
    ],
)
