load("//tools/packaging:wheel.bzl", "wheel")

exports_files([
    ".bazelversion",
    ".clang-tidy",
    "pyproject.toml",
])

wheel(
    name = "wheel",
    metadata = [
        "pyproject.toml",
    ],
    package = "//python/samebits",
    root = "python/",
    visibility = ["//visibility:public"],
)
