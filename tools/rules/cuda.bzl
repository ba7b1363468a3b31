"""CUDA targets, built with the pinned nvcc."""

load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load(":cc.bzl", "samebits_library")
load(":flags.bzl", "NVCC_FLAGS", "if_strict")

# For `target_compatible_with`: skips a target in a build without CUDA.
NEEDS_CUDA = select({
    Label("//tools:cuda_enabled"): [],
    "//conditions:default": [Label("@platforms//:incompatible")],
})

PtxInfo = provider(
    "The PTX that is embedded in a target's objects and in those of its dependencies.",
    fields = {"files": "A depset with one .ptx file for each CUDA source."},
)

_CC_TOOLCHAIN = "@bazel_tools//tools/cpp:toolchain_type"

# Keeping nvcc's intermediate files yields the very PTX that it assembles, and keeps process ids
# out of the object. The preprocessed text names the headers that were read, so Bazel can be told
# to disregard changes to all the others, and to the list of them.
_COMPILE = """
set -eu
ptx=$1 headers=$2 unused=$3
shift 3
mkdir -p "$ptx.keep"
"$@" --keep --keep-dir="$ptx.keep"
mv "$ptx.keep"/*.ptx "$ptx"
sed -nE 's|^# 1 "(\\./)?([^"]*)".*|\\2|p' "$ptx.keep"/*.ii >"$ptx.keep/read"
{ echo "$headers" && grep -vxFf "$ptx.keep/read" "$headers" || true; } >"$unused"
rm -r "$ptx.keep"
"""

def _own_header(file):
    return file.path if file.owner.workspace_name == Label(":cuda.bzl").workspace_name else None

def _cuda_objects_impl(ctx):
    host = ctx.toolchains[_CC_TOOLCHAIN].cc
    context = ctx.attr.headers[CcInfo].compilation_context
    headers = ctx.actions.declare_file(ctx.label.name + ".headers")
    ctx.actions.write(headers, ctx.actions.args().set_param_file_format("multiline").add_all(
        context.headers,
        map_each = _own_header,
    ))
    objects, ptx_files = [], []
    for source in ctx.files.srcs:
        stem = "_objs/{}/{}".format(ctx.label.name, source.basename.removesuffix(".cu"))
        objects.append(ctx.actions.declare_file(stem + ".pic.o"))
        ptx_files.append(ctx.actions.declare_file(stem + ".ptx"))
        unused = ctx.actions.declare_file(stem + ".unused")

        args = ctx.actions.args()
        args.add_all([ptx_files[-1], headers, unused, ctx.file._nvcc] + NVCC_FLAGS + ctx.attr.copts)
        args.add("--compiler-bindir", host.compiler_executable)

        # Names in anonymous namespaces otherwise hash a random number and the sandbox's path.
        args.add(source.short_path, format = "--frandom-seed=%s")
        for stage in ["-Xcudafe", "-Xcicc"]:
            args.add(stage, source.short_path, format = "--orig_src_path_name=%s")

        args.add_all(context.defines, format_each = "-D%s")
        args.add_all(context.includes, format_each = "-I%s")
        args.add_all(context.quote_includes, format_each = "-I%s")
        args.add_all(context.system_includes, before_each = "-isystem")
        args.add_all(["-c", source, "-o", objects[-1]])
        ctx.actions.run(
            executable = "bash",
            arguments = ["-c", _COMPILE, "nvcc", args],
            inputs = depset(
                [source, headers] + ctx.files._compiler_files,
                transitive = [context.headers, host.all_files],
            ),
            outputs = [objects[-1], ptx_files[-1], unused],
            unused_inputs_list = unused,
            mnemonic = "CudaCompile",
            progress_message = "Compiling " + source.short_path,
            use_default_shell_env = True,
        )
    return [DefaultInfo(files = depset(objects)), PtxInfo(files = depset(ptx_files))]

_cuda_objects = rule(
    implementation = _cuda_objects_impl,
    attrs = {
        "copts": attr.string_list(),
        "headers": attr.label(providers = [CcInfo]),
        "srcs": attr.label_list(allow_files = [".cu"]),
        "_compiler_files": attr.label(default = "@cuda//:compiler_files"),
        "_nvcc": attr.label(default = "@cuda//:nvcc", allow_single_file = True),
    },
    toolchains = [_CC_TOOLCHAIN],
)

def _unit(name, srcs, **kwargs):
    """Joins sources into one file, in which errors keep their own files and lines."""
    native.genrule(
        name = name,
        srcs = srcs,
        outs = [name + ".cu"],
        cmd = """for file in $(SRCS); do echo "#line 1 \\"$$file\\"" && cat $$file; done >$@""",
        **kwargs
    )
    return name + ".cu"

def cuda_library(
        name,
        srcs = [],
        hdrs = [],
        deps = [],
        copts = [],
        units = {},
        testonly = None,
        **kwargs):
    """A C++ library whose .cu sources nvcc compiles.

    It links no CUDA runtime: a program adds @cuda//:runtime, or a stand-in for it.

    Args:
      name: The library.
      srcs: .cu files, and .cc files for the host compiler.
      hdrs: Headers, for `srcs` and for dependents.
      deps: C++ and CUDA libraries.
      copts: Further nvcc flags.
      units: Lists of .cu files among `srcs` that are compiled as one, by a name for each. nvcc
        takes seconds for even an empty file. The files of a unit share an anonymous namespace.
      testonly: As for any rule.
      **kwargs: Passed to the library `name`.
    """
    common = dict(testonly = testonly, target_compatible_with = NEEDS_CUDA)
    samebits_library(
        name = name + ".headers",
        hdrs = hdrs,
        deps = deps + [Label("@cuda//:headers")],
        visibility = ["//visibility:private"],
        **common
    )
    kernels = [source for source in srcs if source.endswith(".cu")]
    joined = [source for sources in units.values() for source in sources]
    if kernels:
        _cuda_objects(
            name = name + ".objects",
            srcs = [source for source in kernels if source not in joined] + [
                _unit(unit + "_unit", sources, visibility = ["//visibility:private"], **common)
                for unit, sources in units.items()
            ],
            copts = if_strict(["--Werror=all-warnings", "--compiler-options=-Werror"]) + copts,
            headers = name + ".headers",
            visibility = ["//visibility:private"],
            **common
        )
    samebits_library(
        name = name,
        srcs = [s for s in srcs if s not in kernels] + ([name + ".objects"] if kernels else []),
        deps = [name + ".headers"],
        **(common | kwargs)
    )

def _ptx_of(targets):
    return depset(transitive = [target[PtxInfo].files for target in targets if PtxInfo in target])

def _ptx_aspect_impl(target, ctx):
    if PtxInfo in target:
        return []
    edges = getattr(ctx.rule.attr, "srcs", []) + getattr(ctx.rule.attr, "deps", [])
    return [PtxInfo(files = _ptx_of(edges))]

ptx_aspect = aspect(
    doc = "Carries PtxInfo up through ordinary C++ targets.",
    implementation = _ptx_aspect_impl,
    attr_aspects = ["deps"],
)

def _cuda_ptx_impl(ctx):
    files = _ptx_of(ctx.attr.deps)
    return [
        DefaultInfo(files = files, runfiles = ctx.runfiles(transitive_files = files)),
        PtxInfo(files = files),
    ]

cuda_ptx = rule(
    doc = "The .ptx files of every cuda_library among `deps` and their dependencies.",
    implementation = _cuda_ptx_impl,
    attrs = {"deps": attr.label_list(aspects = [ptx_aspect])},
)
