load("//tools/rules:cc.bzl", "samebits_binary")
load("//tools/rules:cuda.bzl", "NEEDS_CUDA", "cuda_library", "cuda_ptx")
load("//tools/rules:ptx_again.bzl", "ptx_again")
load("//tools/rules:python.bzl", "pytest_test", "samebits_py_library")

package(default_testonly = True)

samebits_py_library(
    name = "audit",
    srcs = ["audit.py"],
)

cuda_library(
    name = "planted_kernels",
    srcs = ["planted_kernels.cu"],
)

cuda_ptx(
    name = "planted_ptx",
    deps = [":planted_kernels"],
)

ptx_again(
    name = "planted_debug_ptx",
    kind = "debug",
    deps = [":planted_kernels"],
)

samebits_binary(
    name = "libplanted.so",
    srcs = ["planted_library.cc"],
    linkshared = True,
)

ptx_again(
    name = "shipped_debug_ptx",
    kind = "debug",
    deps = ["//cc:core"],
)

PTX = {
    "PLANTED_DEBUG_PTX": ":planted_debug_ptx",
    "PLANTED_PTX": ":planted_ptx",
    "SHIPPED_DEBUG_PTX": ":shipped_debug_ptx",
    "SHIPPED_PTX": "//tests/emulator:shipped_ptx",
}

pytest_test(
    name = "ptx_test",
    size = "small",
    srcs = ["ptx_test.py"],
    data = PTX.values(),
    env = {name: "$(rootpaths {})".format(files) for name, files in PTX.items()},
    target_compatible_with = NEEDS_CUDA,
    deps = [":audit"],
)

pytest_test(
    name = "library_test",
    size = "small",
    srcs = ["library_test.py"],
    data = [
        ":libplanted.so",
        "//python/samebits:core",
    ],
    env = {
        "PLANTED_LIBRARY": "$(rootpath :libplanted.so)",
        "SHIPPED_LIBRARY": "$(rootpath //python/samebits:core)",
    },
    deps = [":audit"],
)
