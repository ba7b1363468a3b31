load("//tools/rules:python.bzl", "pytest_test", "samebits_py_binary", "samebits_py_library")

package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

filegroup(
    name = "files",
    srcs = glob(["files/*"]),
)

samebits_py_library(
    name = "support",
    srcs = [
        "stored.py",
        "support.py",
    ],
    data = [":files"],
    deps = ["//tests/mode:support"],
)

[
    pytest_test(
        name = source.removesuffix(".py"),
        srcs = [source],
        data = ["//:docs/model-format.md"],
        deps = [":support"],
    )
    for source in glob(["*_test.py"])
]

samebits_py_binary(
    name = "stored",
    srcs = ["stored.py"],
    deps = ["//python/samebits"],
)

# Takes minutes, so it is no part of //...
samebits_py_binary(
    name = "samples",
    srcs = ["samples.py"],
    tags = ["manual"],
    deps = [":support"],
)
