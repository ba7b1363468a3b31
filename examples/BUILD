load("//tools/rules:python.bzl", "samebits_py_binary")

package(default_visibility = ["//tests:__subpackages__"])

samebits_py_binary(
    name = "char_model",
    srcs = ["char_model.py"],
    data = ["lighthouse.txt"],
    deps = ["//python/samebits"],
)

samebits_py_binary(
    name = "compress",
    srcs = [
        "arithmetic_coder.py",
        "compress.py",
    ],
    deps = ["//python/samebits"],
)

exports_files(["lighthouse.txt"])
