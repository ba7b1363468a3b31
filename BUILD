load("//tools/packaging:sdk.bzl", "sdk", "wheel_sdk")
load("//tools/packaging:wheel.bzl", "wheel")

exports_files([
    ".bazelversion",
    ".clang-tidy",
    "README.md",
    "docs/coverage.md",
    "docs/embedding.md",
    "pyproject.toml",
])

wheel(
    name = "wheel",
    metadata = [
        "README.md",
        "pyproject.toml",
    ],
    package = "//python/samebits",
    root = "python/",
    sdk = ":wheel_sdk",
    visibility = ["//visibility:public"],
)

wheel_sdk(
    name = "wheel_sdk",
    library = "//cc:samebits",
)

sdk(
    name = "sdk",
    library = "//cc:samebits",
    visibility = ["//visibility:public"],
)
