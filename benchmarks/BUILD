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
    visibility = [
        "//tests:__subpackages__",
        "//tools/tests:__pkg__",
    ],
    deps = [
        "//examples:char_training",
        "//python/samebits",
    ],
)

# Downloads the models, so it is no part of //...
samebits_py_binary(
    name = "models",
    srcs = ["__main__.py"],
    args = ["--filter=^(compiled|decoding|exported|models)"],
    data = [
        "//tools:pins.toml",
        "//tools:provision.py",
    ],
    main = "__main__.py",
    tags = ["manual"],
    deps = [
        ":benchmarks",
        "//examples:language_model",
        "@transformers",
    ],
)
