"""Stands in for bazel_skylib, which Bazel's own BUILD files load."""

def bzl_library(name, deps = [], srcs = [], **kwargs):
    native.filegroup(name = name, srcs = srcs + deps, **kwargs)
