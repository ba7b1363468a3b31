load("//tools/rules:python.bzl", "pytest_test", "samebits_py_library")

package(default_testonly = True)

samebits_py_library(
    name = "support",
    srcs = [
        "running.py",
        "saving.py",
    ],
    deps = ["//tests:support"],
)

[
    pytest_test(
        name = source.removesuffix(".py"),
        srcs = [source],
        deps = [":support"],
    )
    for source in glob(["*_test.py"])
]
