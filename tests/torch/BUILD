load("//tools/rules:python.bzl", "pytest_test")

package(default_testonly = True)

[
    pytest_test(
        name = source.removesuffix(".py"),
        srcs = [source],
        deps = ["//tests/mode:support"],
    )
    for source in glob(["*_test.py"])
]
