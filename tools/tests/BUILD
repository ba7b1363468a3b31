load("//tools/rules:python.bzl", "pytest_test")

pytest_test(
    name = "scripts_test",
    size = "small",
    srcs = [
        "ci_test.py",
        "provision_test.py",
    ],
    data = [
        "//:.bazelversion",
        "//tools:ci.py",
        "//tools:pins.toml",
        "//tools:provision.py",
    ],
)
