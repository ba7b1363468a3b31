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

pytest_test(
    name = "wheel_test",
    size = "small",
    srcs = ["wheel_test.py"],
    data = ["//:wheel"] + select({
        "//tools:cuda_enabled": ["@cuobjdump"],
        "//conditions:default": [],
    }),
    env = select({
        "//tools:cuda_enabled": {"CUOBJDUMP": "$(rootpath @cuobjdump)"},
        "//conditions:default": {},
    }),
)
