"""Stands in for the file of the same name in rules_cc."""

load(":built_in.bzl", "built_in")

CcInfo = built_in.CcInfo
