load("//tools/rules:python.bzl", "pytest_test")

package(default_testonly = True)

exports_files(["gpu_test.py"])

[
    pytest_test(
        name = source.removesuffix(".py"),
        srcs = [source],
        data = ["schemas.txt"],
        deps = ["//tests/mode:support"],
    )
    for source in glob(["*_test.py"])
]
