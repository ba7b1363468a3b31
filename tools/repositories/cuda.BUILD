# Forwards to the toolkit. Without CUDA whatever depends on these is skipped, and nothing is fetched.
[
    alias(
        name = name,
        actual = "@cuda_toolkit//:" + name,
        target_compatible_with = select({
            "%{cuda_enabled}": [],
            "//conditions:default": ["@platforms//:incompatible"],
        }),
        visibility = ["//visibility:public"],
    )
    for name in [
        "LICENSE",
        "compiler_files",
        "headers",
        "nvcc",
        "runtime",
    ]
]
