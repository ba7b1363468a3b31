"""The CUDA sources compiled a second time, into PTX that tells tests more than the shipped one."""

load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load(":flags.bzl", "NVCC_FLAGS", "STANDARD")

_FLAGS = {
    # libdevice's functions keep their names. In the shipped PTX they are inlined.
    "debug": [STANDARD, "--expt-relaxed-constexpr", "--device-debug"],
    # The shipped instructions, each with its place in the source. Those places hold absolute
    # paths, which have no business in the library.
    "located": [flag for flag in NVCC_FLAGS if not flag.startswith("--generate-code")] + ["-lineinfo", "--source-in-ptx"],
}

_PtxInfo = provider("The PTX of a target and its dependencies.", fields = ["files"])
_UnitInfo = provider("The sources that a unit joins, which nvcc reads to quote them.", fields = ["srcs"])
_CC_TOOLCHAIN = "@bazel_tools//tools/cpp:toolchain_type"

def _compile(ctx, source):
    host = ctx.toolchains[_CC_TOOLCHAIN].cc
    context = ctx.rule.attr.headers[CcInfo].compilation_context
    ptx = ctx.actions.declare_file(
        "_{}_ptx/{}/{}.ptx".format(ctx.attr.kind, ctx.label.name, source.basename.removesuffix(".cu")),
    )
    args = ctx.actions.args()
    args.add_all(_FLAGS[ctx.attr.kind] + ["-arch=compute_80"])
    args.add_all(["--compiler-bindir", host.compiler_executable, "--ptx", source, "-o", ptx])
    args.add_all(context.defines, format_each = "-D%s")
    for folders in (context.includes, context.quote_includes, context.system_includes):
        args.add_all(folders, format_each = "-I%s")
    joined = [each[_UnitInfo].srcs for each in ctx.rule.attr.srcs if _UnitInfo in each]
    ctx.actions.run(
        executable = ctx.rule.file._nvcc,
        arguments = [args],
        inputs = depset(
            [source] + ctx.rule.files._compiler_files,
            transitive = [context.headers, host.all_files] + joined,
        ),
        outputs = [ptx],
        mnemonic = "CudaPtx",
        use_default_shell_env = True,
    )
    return ptx

def _files_of(targets):
    return [target[_PtxInfo].files for target in targets if _PtxInfo in target]

def _aspect_impl(_target, ctx):
    if ctx.rule.kind == "_cuda_objects":
        return [_PtxInfo(files = depset([_compile(ctx, src) for src in ctx.rule.files.srcs]))]
    if ctx.rule.kind == "genrule":
        return [_UnitInfo(srcs = depset(ctx.rule.files.srcs))]
    edges = getattr(ctx.rule.attr, "srcs", []) + getattr(ctx.rule.attr, "deps", [])
    return [_PtxInfo(files = depset(transitive = _files_of(edges)))]

_aspect = aspect(
    implementation = _aspect_impl,
    apply_to_generating_rules = True,
    attr_aspects = ["srcs", "deps"],
    attrs = {"kind": attr.string(values = _FLAGS.keys())},
    toolchains = [_CC_TOOLCHAIN],
)

def _ptx_again_impl(ctx):
    files = depset(transitive = _files_of(ctx.attr.deps))
    return [DefaultInfo(files = files, runfiles = ctx.runfiles(transitive_files = files))]

ptx_again = rule(
    doc = "That kind of PTX for every CUDA source among `deps` and their dependencies.",
    implementation = _ptx_again_impl,
    attrs = {
        "deps": attr.label_list(aspects = [_aspect]),
        "kind": attr.string(mandatory = True, values = _FLAGS.keys()),
    },
)
