"""The third-party repositories. Each installs its group of //tools:pins.toml when first needed."""

def _run(ctx, *arguments):
    python = ctx.getenv("SAMEBITS_PYTHON") or "python3"
    result = ctx.execute([python] + list(arguments), timeout = 3600)
    if result.return_code != 0:
        fail(result.stderr)
    return result.stdout.strip()

def _write_build_file(ctx, substitutions):
    ctx.template("BUILD", ctx.attr.build_file, substitutions, executable = False)

def _pinned_repository_impl(ctx):
    ctx.read(Label("//tools:pins.toml"))  # A new pin fetches the repository again.
    ctx.getenv("SAMEBITS_CACHE")
    ctx.report_progress("Installing '{}' from tools/pins.toml".format(ctx.attr.group))
    folder = _run(ctx, ctx.path(Label("//tools:provision.py")), ctx.attr.group)
    ctx.watch(folder + "/.complete")  # So does an emptied cache.
    for link, target in ctx.attr.links.items():
        ctx.symlink(folder + "/" + target, link)
    if ctx.attr.licensed_package:
        script = ctx.path(Label("//tools/repositories:licenses.py"))
        _run(ctx, script, folder, ctx.attr.licensed_package, "LICENSE")
    _write_build_file(ctx, {"%{folder}": folder, "%{group}": ctx.attr.group})

_pinned_repository = repository_rule(
    implementation = _pinned_repository_impl,
    attrs = {
        "build_file": attr.label(doc = "In it, %{group} and %{folder} stand for the group and its folder."),
        "group": attr.string(),
        "licensed_package": attr.string(doc = "The package whose licence becomes the file LICENSE."),
        "links": attr.string_dict(doc = "From a path in the repository to one in that folder."),
    },
)

def _python_repository_impl(ctx):
    interpreter = _run(ctx, "-c", "import os, sys; print(os.path.realpath(sys.executable))")
    include = _run(ctx, "-c", "import sysconfig; print(sysconfig.get_path('include'))")
    if not ctx.path(include + "/Python.h").exists:
        fail("{} has no Python.h in {}. Install its headers (Debian: python3-dev).".format(
            interpreter,
            include,
        ))
    ctx.symlink(include, "include")
    ctx.symlink(interpreter, "python")
    _write_build_file(ctx, {})

_python_repository = repository_rule(
    implementation = _python_repository_impl,
    attrs = {"build_file": attr.label()},
)

def _cuda_repository_impl(ctx):
    _write_build_file(ctx, {"%{cuda_enabled}": str(Label("//tools:cuda_enabled"))})

_cuda_repository = repository_rule(
    implementation = _cuda_repository_impl,
    attrs = {"build_file": attr.label()},
)

# Strictness follows the compiler, not the caller, so that pip's build has everyone's command lines.
def _host_compiler_impl(ctx):
    version = ctx.execute([ctx.getenv("CC") or "gcc", "-dumpversion"]).stdout.strip()
    name = "clang" if "clang" in (ctx.getenv("CC") or "") else "gcc"
    tested = (name, version.split(".")[0]) in [("gcc", "12"), ("clang", "16")]
    ctx.file("compiler.bzl", "IS_TESTED = {}\n".format(tested))
    ctx.file("BUILD")

_host_compiler = repository_rule(implementation = _host_compiler_impl, configure = True)

def _build_file(name):
    return Label("//tools/repositories:{}.BUILD".format(name))

def _pinned(name, group, links = {}, licensed_package = ""):
    _pinned_repository(
        name = name,
        build_file = _build_file(name),
        group = group,
        licensed_package = licensed_package,
        links = links,
    )

# buildifier: disable=unnamed-macro
def samebits_repositories():
    """Declares every repository that samebits builds with."""
    _pinned("dlpack", "headers", {"include/dlpack": "include/dlpack"}, "dlpack")
    _pinned("highway", "headers", {"include/hwy": "include/hwy"}, "libhwy")
    _pinned("nlohmann_json", "headers", {"include/nlohmann": "include/nlohmann"}, "nlohmann_json")
    _pinned("googletest", "googletest", {"include/gtest": "include/gtest"})
    _pinned("nanobind", "bindings", {
        part: "nanobind/" + part
        for part in ["ext", "include", "src"]
    }, "nanobind")
    _pinned("pybind11", "bindings", {"include": "pybind11/include"}, "pybind11")
    _pinned("cuda_toolkit", "cuda", {
        part: "nvidia/cu13/" + part
        for part in ["bin", "include", "lib", "nvvm"]
    }, "nvidia_cuda_runtime")
    _pinned("python_environment", "python")
    _pinned("wheel_tools", "wheel_tools")
    _pinned("cuobjdump", "cuobjdump", {"cuobjdump": "bin/cuobjdump"})
    _pinned("clang_tidy", "clang_tidy", {"clang-tidy": "clang_tidy/data/bin/clang-tidy"})
    _pinned("cmake", "cmake")
    _pinned("g2p_en", "g2p_en", {name: "g2p_en/" + name for name in ["checkpoint20.npz", "g2p.py"]})
    for name in ["expecttest", "stable_baselines3", "transformers"]:
        _pinned_repository(name = name, build_file = _build_file("extra"), group = name)
    _pinned("onnxruntime_headers", "onnxruntime_headers", {"include": "include/onnxruntime"})
    _cuda_repository(name = "cuda", build_file = _build_file("cuda"))
    _host_compiler(name = "host_compiler")
    _python_repository(name = "python", build_file = _build_file("python"))

pinned = module_extension(implementation = lambda _: samebits_repositories())
