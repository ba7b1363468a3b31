load("//tools/rules:python.bzl", "pytest_test")

pytest_test(
    name = "compress_test",
    srcs = ["compress_test.py"],
    data = ["//examples:lighthouse.txt"],
    deps = ["//examples:compress"],
)

pytest_test(
    name = "char_model_test",
    srcs = ["char_model_test.py"],
    data = ["//:README.md"],
    deps = [
        "//benchmarks",
        "//examples:char_model",
        "//tests:support",
    ],
)

pytest_test(
    name = "image_codec_test",
    srcs = ["image_codec_test.py"],
    data = ["//examples/cc:image_decode"],
    deps = [
        "//examples:image_codec",
        "//tests:support",
    ],
)
