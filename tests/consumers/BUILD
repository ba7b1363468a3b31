load("//tools/rules:python.bzl", "pytest_test", "samebits_py_binary", "samebits_py_library")

package(default_testonly = True)

samebits_py_library(
    name = "service",
    srcs = ["service.py"],
    data = glob(["service/*"]),
    deps = ["//python/samebits"],
)

pytest_test(
    name = "cmake_test",
    srcs = ["cmake_test.py"],
    data = [
        "//:docs/embedding.md",
        "//:sdk",
        "//:wheel",
        "//tests/cc/serve:c_api_test.c",
        "@cmake//:programs",
    ],
    env = {"PROGRAMS": "$(rootpaths @cmake//:programs)"},
    deps = [":service"],
)

samebits_py_binary(
    name = "bazel_workspace",
    srcs = ["bazel_workspace.py"],
    deps = [":service"],
)

# Downloads the models, so it is no part of //...
samebits_py_binary(
    name = "real_exports",
    srcs = ["real_exports.py"],
    data = [
        "run_model.cc",
        "//:docs/embedding.md",
        "//:sdk",
    ],
    tags = ["manual"],
    deps = [
        ":service",
        "//examples:language_model",
        "@transformers",
    ],
)

pytest_test(
    name = "char_server_test",
    srcs = ["char_server_test.py"],
    data = ["//examples/cc:char_server"],
    deps = [
        "//examples:char_training",
        "//tests:support",
    ],
)
