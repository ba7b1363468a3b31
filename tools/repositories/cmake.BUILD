# Scripts and not links, through which CMake would not find its modules.
[
    genrule(
        name = name + "_launcher",
        outs = [name],
        cmd = """printf '#!/bin/sh\\nexec "%s" "$$@"\\n' '%{folder}/""" + path + "' > $@",
        executable = True,
    )
    for name, path in {
        "cmake": "cmake/data/bin/cmake",
        "ninja": "bin/ninja",
        "pkg-config": "pkgconf/.bin/pkgconf",
    }.items()
]

filegroup(
    name = "programs",
    srcs = [
        "cmake",
        "ninja",
        "pkg-config",
    ],
    visibility = ["//visibility:public"],
)
