load("@rules_cc//cc:defs.bzl", "cc_library")

# conda-forge ships only shared libraries, built for the newer libstdc++ that lies beside them.
cc_library(
    name = "googletest",
    testonly = True,
    hdrs = glob(["include/**"]),
    includes = ["include"],
    linkopts = [
        "%{folder}/lib/libgtest_main.so",
        "%{folder}/lib/libgtest.so",
        "-Wl,--allow-shlib-undefined",
        "-Wl,-rpath,%{folder}/lib",
    ],
    visibility = ["//visibility:public"],
)
