load("//tools/rules:python.bzl", "pytest_test")

pytest_test(
    name = "compress_test",
    srcs = ["compress_test.py"],
    data = ["//examples:lighthouse.txt"],
    deps = ["//examples:compress"],
)
