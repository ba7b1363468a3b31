load("//tools/rules:python.bzl", "pytest_test", "samebits_py_binary", "samebits_py_library")

package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

samebits_py_library(
    name = "support",
    srcs = [
        "coverage.py",
        "halves.py",
        "models.py",
        "opinfo_agreement.py",
        "optimizers.py",
        "parallel.py",
        "samples.py",
        "settings.py",
        "spy.py",
        "vision_models.py",
    ],
    data = [
        "golden.json",
        "opinfo_count.json",
    ],
    deps = ["//tests:support"],
)

[
    pytest_test(
        name = source.removesuffix(".py"),
        srcs = [source],
        data = ["//:docs/coverage.md"],
        deps = [":support"],
    )
    for source in glob(["*_test.py"])
]

samebits_py_binary(
    name = "update",
    srcs = ["update.py"],
    deps = [":support"],
)

# Downloads the models, so it is no part of //...
samebits_py_binary(
    name = "real_models",
    srcs = glob(["real_*.py"]),
    tags = ["manual"],
    deps = [
        ":support",
        "@stable_baselines3",
        "@transformers",
    ],
)

# Takes minutes, so it is no part of //...
samebits_py_binary(
    name = "special_errors",
    srcs = [
        "special_errors.py",
        "special_test.py",
    ],
    tags = ["manual"],
    deps = [":support"],
)

# Compares two versions of samebits, so it is no part of //...
samebits_py_binary(
    name = "opinfo",
    srcs = [
        "opinfo.py",
        "opinfo_samples.py",
    ],
    tags = ["manual"],
    deps = [
        "//python/samebits",
        "@expecttest",
    ],
)

# Takes minutes, so it is no part of //...
samebits_py_binary(
    name = "opinfo_halves",
    srcs = [
        "opinfo_halves.py",
        "opinfo_samples.py",
    ],
    tags = ["manual"],
    deps = [
        "//python/samebits",
        "@expecttest",
    ],
)

# Takes minutes, so it is no part of //...
samebits_py_binary(
    name = "opinfo_count",
    srcs = [
        "opinfo_count.py",
        "opinfo_samples.py",
    ],
    tags = ["manual"],
    deps = [
        ":support",
        "@expecttest",
    ],
)
