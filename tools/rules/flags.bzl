"""Every compiler flag. They follow the embedder's own on the command line, and so override them."""

load("@host_compiler//:compiler.bzl", "IS_TESTED")

STANDARD = "-std=c++20"

# For all host code, that of CUDA sources included.
HOST_FLAGS = [
    "-O3",
    "-fno-fast-math",
    "-ffp-contract=off",  # A multiply-add is fused only where the source says fma.
    "-fno-math-errno",  # sqrt is one instruction, and no call into libm.
    "-fPIC",  # Always, so that one precompiled header serves programs and shared libraries.
    "-fvisibility=hidden",
    "-Wall",
    "-Wextra",
    "-Wno-psabi",  # Notes on the calling conventions of long-gone compilers.
]

def if_strict(flags):
    """Flags that turn warnings into errors: not for an embedder, nor for a user's newer compiler."""
    if not IS_TESTED:
        return []
    return select({Label("//tools:strict_enabled"): flags, "//conditions:default": []})

# One PTX, for compute capability 8.0, is assembled for both generations and embedded for newer
# ones. So every GPU runs the instructions that the tests audit and emulate.
NVCC_FLAGS = [
    STANDARD,
    "-O3",
    "--fmad=false",
    "--expt-relaxed-constexpr",
    "--generate-code=arch=compute_80,code=[sm_80,sm_90,compute_80]",
    "--ptxas-options=--warn-on-spills,-Werror",
    "--compiler-options=" + ",".join(HOST_FLAGS),
]

def _highway(target):
    return [
        "-DHWY_COMPILE_ONLY_STATIC",
        "-DHWY_DISABLE_PCLMUL_AES",  # Otherwise Highway falls back to SSSE3 for want of AES.
        "-DSAMEBITS_HWY_TARGET=" + target,
        # GCC 12 warns of its own intrinsics, and forgets in a precompiled header that Highway has
        # silenced that. The scalar variant has the same sources, and still warns.
        "-Wno-uninitialized",
        "-Wno-maybe-uninitialized",
        "-Wno-unknown-warning-option",  # clang lacks the last.
    ]

# A CPU that needs the portable path spends its time in calls of fma, so unrolling only adds size.
SCALAR_FLAGS = ["-Os"]

# The SIMD instruction sets of each CPU, oldest first. SAMEBITS_HWY_TARGET is the value that
# HWY_TARGET must have, for the source to assert.
SIMD_FLAGS = {
    "aarch64": {
        "neon": ["-march=armv8-a"] + _highway("HWY_NEON_WITHOUT_AES"),
    },
    "x86_64": {
        "avx2": ["-march=x86-64-v3"] + _highway("HWY_AVX2"),
        "avx512": ["-march=x86-64-v4"] + _highway("HWY_AVX3"),
    },
}
