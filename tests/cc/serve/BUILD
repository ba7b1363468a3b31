load("//tests/emulator:emulator.bzl", "emulated_cc_test")
load("//tools/rules:cc.bzl", "samebits_binary", "samebits_cc_test", "samebits_library")

package(default_testonly = True)

samebits_library(
    name = "support",
    srcs = ["support.cc"],
    hdrs = ["support.h"],
    copts = ["-O1"],
    data = ["//tests/program:files"],
    deps = ["//cc:core"],
)

samebits_library(
    name = "fuzz_target",
    srcs = ["fuzz_target.cc"],
    copts = ["-O1"],
    # Both are here so that the CUDA runtime is linked after all that needs it.
    deps = [
        ":support",
        "//cc:samebits",
    ],
)

# tools/bazel run --config=fuzz //tests/cc/serve:fuzz -- -max_total_time=60 -max_len=65536
samebits_binary(
    name = "fuzz",
    srcs = ["fuzz_seeds.cc"],
    linkopts = ["-fsanitize=fuzzer"],
    tags = ["manual"],
    deps = [":fuzz_target"],
)

[
    samebits_cc_test(
        name = name + "_test",
        size = "small",
        srcs = [name + "_test.cc"],
        copts = ["-O1"],
        linkopts = linkopts,
        deps = [":fuzz_target"],
    )
    for name, linkopts in {
        "model": [],
        "reader": [],
        "resources": ["-Wl,--wrap=malloc,--wrap=free,--wrap=pthread_mutex_lock"],
        "streams": [],
    }.items()
]

samebits_cc_test(
    name = "c_api_test",
    size = "small",
    srcs = ["c_api_test.c"],
    conlyopts = [
        "-std=c99",
        "-Wpedantic",
    ],
    deps = ["//cc:samebits"],
)

emulated_cc_test(
    name = "emulated_gpu_test",
    size = "small",
    srcs = ["emulated_gpu_test.cc"],
    copts = ["-O0"],
    deps = [":support"],
)

exports_files(["c_api_test.c"])
