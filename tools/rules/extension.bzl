"""Python extension modules that load the shared core."""

load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load(":cc.bzl", "shared_object")

def _outside_core_impl(ctx):
    deps = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps])
    core = ctx.attr.core[CcInfo].linking_context.linker_inputs.to_list()
    in_core = {each.owner: True for each in core}
    rest = [each for each in deps.linking_context.linker_inputs.to_list() if each.owner not in in_core]
    return [CcInfo(
        compilation_context = deps.compilation_context,
        linking_context = cc_common.create_linking_context(linker_inputs = depset(rest)),
    )]

_outside_core = rule(
    doc = "All the headers of `deps`, but only that part of their code which `core` lacks.",
    implementation = _outside_core_impl,
    attrs = {
        "core": attr.label(providers = [CcInfo]),
        "deps": attr.label_list(providers = [CcInfo]),
    },
    provides = [CcInfo],
)

def python_extension(name, srcs, deps, core, copts = [], data = [], **kwargs):
    """An extension module that finds libsamebits.so in its own folder.

    Args:
      name: The module, with or without ".so".
      srcs: Its sources.
      deps: C++ libraries. Those that are part of `core` lend only their headers.
      core: A samebits_shared_library.
      copts: Further compiler flags.
      data: Further files needed at run time.
      **kwargs: Attributes common to all rules.
    """
    file = name.removesuffix(".so") + ".so"
    _outside_core(name = file + ".deps", core = core + ".contents", deps = deps, **kwargs)
    shared_object(
        name = file,
        srcs = srcs,
        # Were the core among `deps`, Bazel would add its own folders to RUNPATH.
        additional_linker_inputs = [core],
        copts = copts,
        data = [core] + data,
        exports = Label(":module_exports.lds"),
        linkopts = ["$(location {})".format(core), "-Wl,--enable-new-dtags,-rpath,$$ORIGIN"],
        deps = [file + ".deps"],
        **kwargs
    )
    if file != name:
        native.alias(name = name, actual = file, **kwargs)
