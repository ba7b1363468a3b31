load("//tools/rules:cc.bzl", "samebits_cc_test", "samebits_library", "samebits_shared_library")
load("//tools/rules:cuda.bzl", "cuda_library", "cuda_ptx")
load("//tools/rules:ptx_again.bzl", "ptx_again")
load("//tools/rules:python.bzl", "pytest_test", "python_extension", "samebits_py_library")
load(":emulator.bzl", "emulated_cc_test", "emulated_py_binary", "emulated_pytest_test")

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
        "traffic.cc",
    ],
    hdrs = [
        "buffer.h",
        "fault.h",
        "grid.h",
        "heap.h",
        "kernel.h",
        "module.h",
        "opcodes.h",
        "traffic.h",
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

# The second link of the core. It has the first one's soname, so once it is loaded, the shipped
# extension modules bind to it.
samebits_shared_library(
    name = "core",
    deps = [
        ":emulator",
        "//cc:core",
    ],
)

cuda_ptx(
    name = "shipped_ptx",
    deps = ["//cc:core"],
)

python_extension(
    name = "_producer",
    srcs = ["producer.cc"],
    copts = ["-O1"],
    core = ":core",
    deps = [
        ":emulator",
        "@nanobind",
    ],
)

samebits_py_library(
    name = "gpu",
    srcs = ["gpu.py"],
    data = [":_producer"],
    deps = ["//python/samebits"],
)

ptx_again(
    name = "located_ptx",
    kind = "located",
    deps = ["//cc:core"],
)

samebits_py_library(
    name = "reach",
    srcs = ["reach.py"],
)

pytest_test(
    name = "reach_test",
    size = "small",
    srcs = ["reach_test.py"],
    deps = [":reach"],
)

emulated_pytest_test(
    name = "parity_test",
    srcs = ["parity_test.py"],
    data = [":located_ptx"],
    env = {"LOCATED_PTX": "$(rootpaths :located_ptx)"},
    deps = [":reach"],
)

emulated_pytest_test(
    name = "training_test",
    srcs = ["training_test.py"],
)

emulated_py_binary(
    name = "counts",
    srcs = ["counts.py"],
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
