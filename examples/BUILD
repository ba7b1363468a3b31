load("//tools/rules:python.bzl", "samebits_py_binary", "samebits_py_library")

package(default_visibility = ["//tests:__subpackages__"])

samebits_py_library(
    name = "char_training",
    srcs = ["char_training.py"],
    data = ["lighthouse.txt"],
    visibility = [
        "//benchmarks:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//python/samebits"],
)

samebits_py_binary(
    name = "char_model",
    srcs = ["char_model.py"],
    deps = [":char_training"],
)

samebits_py_library(
    name = "arithmetic_coder",
    srcs = ["arithmetic_coder.py"],
)

[
    samebits_py_binary(
        name = name,
        srcs = [name + ".py"],
        deps = [
            ":arithmetic_coder",
            "//python/samebits",
        ],
    )
    for name in ("compress", "image_codec")
]

samebits_py_binary(
    name = "language_model",
    srcs = ["language_model.py"],
    tags = ["manual"],
    visibility = [
        "//benchmarks:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//python/samebits",
        "@transformers",
    ],
)

exports_files(["lighthouse.txt"])
