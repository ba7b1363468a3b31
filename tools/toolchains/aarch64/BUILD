# Cross-compiles with Debian's g++-aarch64-linux-gnu. See --config=aarch64.

load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")
load("@rules_cc//cc:defs.bzl", "cc_toolchain")

AARCH64 = [
    "@platforms//cpu:aarch64",
    "@platforms//os:linux",
]

platform(
    name = "linux",
    constraint_values = AARCH64,
)

cc_toolchain_config(
    name = "config",
    abi_libc_version = "glibc",
    abi_version = "aapcs64",
    compiler = "gcc",
    cpu = "aarch64",
    cxx_builtin_include_directories = [
        "/usr/aarch64-linux-gnu/include",
        "/usr/include",
        "/usr/lib/gcc-cross/aarch64-linux-gnu",
    ],
    host_system_name = "local",
    link_libs = [
        "-lstdc++",
        "-lm",
    ],
    opt_compile_flags = ["-DNDEBUG"],
    target_libc = "glibc",
    target_system_name = "aarch64-linux-gnu",
    tool_paths = {
        tool: "/usr/bin/aarch64-linux-gnu-" + tool
        for tool in [
            "ar",
            "cpp",
            "gcc",
            "gcov",
            "ld",
            "llvm-cov",  # Required here, and never run.
            "nm",
            "objcopy",
            "objdump",
            "strip",
        ]
    },
    toolchain_identifier = "aarch64-linux-gnu",
    unfiltered_compile_flags = ["-fno-canonical-system-headers"],
)

filegroup(name = "installed_on_the_system")

cc_toolchain(
    name = "gcc",
    all_files = ":installed_on_the_system",
    compiler_files = ":installed_on_the_system",
    dwp_files = ":installed_on_the_system",
    linker_files = ":installed_on_the_system",
    objcopy_files = ":installed_on_the_system",
    strip_files = ":installed_on_the_system",
    toolchain_config = ":config",
)

toolchain(
    name = "toolchain",
    target_compatible_with = AARCH64,
    toolchain = ":gcc",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)
