load("@rules_python//python:defs.bzl", "py_library")

# Python imports sitecustomize as it starts. That spares each target thousands of runfiles.
genrule(
    name = "path",
    outs = ["sitecustomize.py"],
    cmd = "echo \"import sys; sys.path.append('%{folder}')\" >$@",
)

py_library(
    name = "%{group}",
    srcs = ["sitecustomize.py"],
    imports = ["."],
    visibility = ["//visibility:public"],
)
