load("//tools/rules:python.bzl", "pytest_test")

pytest_test(
    name = "scripts_test",
    size = "small",
    srcs = [
        "action_cache_test.py",
        "ci_test.py",
        "provision_test.py",
    ],
    data = [
        "//:.bazelversion",
        "//tools:action_cache.py",
        "//tools:ci.py",
        "//tools:pins.toml",
        "//tools:provision.py",
    ],
)

pytest_test(
    name = "benchmarks_test",
    size = "small",
    srcs = ["benchmarks_test.py"],
    deps = ["//benchmarks"],
)

pytest_test(
    name = "gpu_kit_test",
    size = "small",
    srcs = ["gpu_kit_test.py"],
    data = ["//tests/torch:gpu_test.py"],
    deps = ["//tools/gpu_kit"],
)

pytest_test(
    name = "licenses_test",
    size = "small",
    srcs = ["licenses_test.py"],
    data = [
        "//:sdk",
        "//:wheel",
        "//tools/repositories:licenses.py",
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
