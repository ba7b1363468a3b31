"""Stands in for rules_license, which the package of @platforms//:incompatible loads."""

def license(name, **_kwargs):
    native.filegroup(name = name)
