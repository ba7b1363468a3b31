load("//tools/rules:cc.bzl", "samebits_binary")
load("//tools/rules:python.bzl", "samebits_py_binary")

# Both download ONNX Runtime's headers, so they are no part of //...
samebits_binary(
    name = "time_steps",
    srcs = ["time_steps.cc"],
    linkopts = ["-ldl"],
    tags = ["manual"],
    deps = [
        "//cc:samebits",
        "@onnxruntime_headers",
    ],
)

samebits_py_binary(
    name = "step",
    srcs = ["step.py"],
    data = [":time_steps"],
    tags = ["manual"],
    deps = ["//python/samebits"],
)
