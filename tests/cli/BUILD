load("//tools/rules:python.bzl", "pytest_test", "samebits_py_library")

package(default_testonly = True)

samebits_py_library(
    name = "saving",
    srcs = ["saving.py"],
    deps = ["//tests:support"],
)

[
    pytest_test(
        name = source.removesuffix(".py"),
        srcs = [source],
        deps = [":saving"],
    )
    for source in glob(["*_test.py"])
]
