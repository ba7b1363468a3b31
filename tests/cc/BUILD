load("//tools/rules:cc.bzl", "samebits_cc_test")

samebits_cc_test(
    name = "allocator_test",
    size = "small",
    srcs = ["allocator_test.cc"],
    copts = ["-O1"],
    deps = ["//cc:samebits"],
)

samebits_cc_test(
    name = "convolution_test",
    size = "small",
    srcs = ["convolution_test.cc"],
    copts = ["-O1"],
    deps = ["//cc:samebits"],
)

samebits_cc_test(
    name = "core_test",
    size = "small",
    srcs = ["core_test.cc"],
    copts = ["-O1"],
    deps = ["//cc:samebits"],
)

samebits_cc_test(
    name = "partition_test",
    size = "small",
    srcs = ["partition_test.cc"],
    copts = ["-O1"],
    deps = [
        "//cc:samebits",
        "//cc/cpu",
    ],
)
