"""PTX in which libdevice's functions keep their names. In the shipped PTX they are inlined."""

load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load("//tools/rules:flags.bzl", "STANDARD")

_DebugPtxInfo = provider("Debug PTX of a target and its dependencies.", fields = ["files"])
_CC_TOOLCHAIN = "@bazel_tools//tools/cpp:toolchain_type"

def _compile(ctx, source):
    host = ctx.toolchains[_CC_TOOLCHAIN].cc
    context = ctx.rule.attr.headers[CcInfo].compilation_context
    ptx = ctx.actions.declare_file("_debug_ptx/{}/{}.ptx".format(ctx.label.name, source.basename))
    args = ctx.actions.args()
    args.add_all([STANDARD, "--expt-relaxed-constexpr", "--device-debug", "-arch=compute_80"])
    args.add_all(["--compiler-bindir", host.compiler_executable, "--ptx", source, "-o", ptx])
    args.add_all(context.defines, format_each = "-D%s")
    for folders in (context.includes, context.quote_includes, context.system_includes):
        args.add_all(folders, format_each = "-I%s")
    ctx.actions.run(
        executable = ctx.rule.file._nvcc,
        arguments = [args],
        inputs = depset(
            [source] + ctx.rule.files._compiler_files,
            transitive = [context.headers, host.all_files],
        ),
        outputs = [ptx],
        mnemonic = "CudaDebugPtx",
        use_default_shell_env = True,
    )
    return ptx

def _files_of(targets):
    return [target[_DebugPtxInfo].files for target in targets if _DebugPtxInfo in target]

def _aspect_impl(_target, ctx):
    if ctx.rule.kind == "_cuda_objects":
        return [_DebugPtxInfo(files = depset([_compile(ctx, src) for src in ctx.rule.files.srcs]))]
    edges = getattr(ctx.rule.attr, "srcs", []) + getattr(ctx.rule.attr, "deps", [])
    return [_DebugPtxInfo(files = depset(transitive = _files_of(edges)))]

_aspect = aspect(
    implementation = _aspect_impl,
    attr_aspects = ["srcs", "deps"],
    toolchains = [_CC_TOOLCHAIN],
)

def _debug_ptx_impl(ctx):
    files = depset(transitive = _files_of(ctx.attr.deps))
    return [DefaultInfo(files = files, runfiles = ctx.runfiles(transitive_files = files))]

debug_ptx = rule(
    doc = "The output of nvcc -G -ptx for every CUDA source among `deps` and their dependencies.",
    implementation = _debug_ptx_impl,
    attrs = {"deps": attr.label_list(aspects = [_aspect])},
)
