load("//tools/packaging:sdk.bzl", "sdk", "wheel_sdk")
load("//tools/packaging:wheel.bzl", "wheel")

exports_files([
    ".bazelversion",
    ".clang-tidy",
    "README.md",
    "docs/coverage.md",
    "docs/embedding.md",
    "docs/model-format.md",
    "pyproject.toml",
])

# The licences of the third-party code in libsamebits and its headers.
CORE_THIRD_PARTY = {
    "@dlpack//:LICENSE": "dlpack",
    "@highway//:LICENSE": "highway",
    "@nlohmann_json//:LICENSE": "nlohmann_json",
} | select({
    "//tools:cuda_enabled": {"@cuda//:LICENSE": "cuda"},
    "//conditions:default": {},
})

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
    third_party = CORE_THIRD_PARTY | {
        "@nanobind//:LICENSE": "nanobind",
        "@nanobind//:robin_map_license": "robin_map",
        "@pybind11//:LICENSE": "pybind11",
    },
)

sdk(
    name = "sdk",
    library = "//cc:samebits",
    third_party = CORE_THIRD_PARTY,
    visibility = ["//visibility:public"],
)
