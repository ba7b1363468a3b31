"""Python targets. Programs and tests run in the pinned environment, so they list no PyPI package."""

load("@rules_python//python:defs.bzl", "py_binary", "py_library", "py_test")
load(":extension.bzl", _python_extension = "python_extension")

python_extension = _python_extension

def samebits_py_library(name, **kwargs):
    """A py_library. Code under python/ is imported from there, and all other from the root."""
    folders = native.package_name().split("/")
    if folders[0] == "python":
        kwargs.setdefault("imports", ["/".join([".."] * (len(folders) - 1)) or "."])
    py_library(name = name, **kwargs)

def samebits_py_binary(name, **kwargs):
    """A py_binary."""
    py_binary(name = name, **kwargs)

def pytest_test(name, srcs, args = [], data = [], **kwargs):
    """Runs pytest, as pyproject.toml sets it up, on `srcs`."""
    main = Label(":pytest_main.py")
    py_test(
        name = name,
        srcs = srcs + [main],
        main = main,
        timeout = kwargs.pop("timeout", "long"),  # A busy machine takes minutes over some.
        args = ["$(rootpath {})".format(source) for source in srcs] + args,
        data = data + [Label("//:pyproject.toml")],
        **kwargs
    )
