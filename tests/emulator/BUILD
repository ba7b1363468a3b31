load("//tools/rules:cc.bzl", "samebits_cc_test", "samebits_library")
load("//tools/rules:cuda.bzl", "cuda_library")
load(":emulator.bzl", "emulated_cc_test")

package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

# Runs PTX, and knows nothing of the CUDA runtime.
samebits_library(
    name = "interpreter",
    srcs = [
        "buffer.cc",
        "decoder.cc",
        "grid.cc",
        "heap.cc",
        "module.cc",
        "opcodes.cc",
        "opcodes_arithmetic.cc",
        "opcodes_control.cc",
        "opcodes_memory.cc",
    ],
    hdrs = [
        "buffer.h",
        "fault.h",
        "grid.h",
        "heap.h",
        "kernel.h",
        "module.h",
        "opcodes.h",
    ],
    # It runs no slower than under -O3, and compiles sooner.
    copts = ["-O2"],
    visibility = ["//visibility:private"],
)

# Takes the place of @cuda//:runtime.
samebits_library(
    name = "emulator",
    srcs = [
        "device_array.cc",
        "machine.cc",
        "machine.h",
        "runtime.cc",
    ],
    hdrs = [
        "device_array.h",
        "emulator.h",
    ],
    copts = ["-O1"],
    deps = [
        ":interpreter",
        "@cuda//:headers",
        "@dlpack",
    ],
)

cuda_library(
    name = "sample_kernels",
    srcs = ["sample_kernels.cu"],
    hdrs = ["sample_kernels.h"],
)

cuda_library(
    name = "contracted_kernels",
    srcs = ["contracted_kernels.cu"],
    copts = ["--fmad=true"],
    deps = [":sample_kernels"],
)

emulated_cc_test(
    name = "emulator_test",
    size = "small",
    srcs = ["emulator_test.cc"],
    copts = ["-O0"],
    deps = [
        ":contracted_kernels",
        ":sample_kernels",
    ],
)

samebits_cc_test(
    name = "opcodes_test",
    size = "small",
    srcs = ["opcodes_test.cc"],
    copts = ["-O0"],
    deps = [":interpreter"],
)
