load("//tools/rules:python.bzl", "pytest_test", "samebits_py_binary", "samebits_py_library")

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

# Downloads the models, so it is no part of //...
samebits_py_binary(
    name = "real_programs",
    srcs = ["real_programs.py"],
    data = glob(["programs/*.py"]),
    tags = ["manual"],
    deps = [
        ":support",
        "//tests/mode:support",
        "@transformers",
    ],
)
