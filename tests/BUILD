load("//tools/rules:cc.bzl", "samebits_binary")
load("//tools/rules:python.bzl", "pytest_test", "samebits_py_binary", "samebits_py_library")

package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

samebits_py_library(
    name = "support",
    srcs = [
        "bits.py",
        "ranks.py",
    ] + glob(["references/*.py"]),
    deps = ["//python/samebits"],
)

samebits_py_binary(
    name = "write_golden",
    srcs = ["write_golden.py"],
    deps = [":support"],
)

samebits_binary(
    name = "replay",
    srcs = ["replay.cc"],
    deps = ["//cc:samebits"],
)

samebits_py_binary(
    name = "golden_replay",
    srcs = ["golden_replay.py"],
    deps = ["//python/samebits"],
)

samebits_binary(
    name = "exhaustive",
    srcs = ["exhaustive.cc"],
    deps = ["//cc:samebits"],
)

pytest_test(
    name = "huge",
    srcs = ["huge.py"],
    tags = ["manual"],
    deps = [":support"],
)
