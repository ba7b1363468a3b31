"""What a C or C++ program builds against: the SDK archive, and the same part of the wheel."""

load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load("//tools/rules:cc.bzl", "samebits_shared_library")

_CC_TOOLCHAIN = "@bazel_tools//tools/cpp:toolchain_type"

_ATTRS = {
    "library": attr.label(providers = [CcInfo]),
    "third_party": attr.label_keyed_string_dict(
        doc = "From the licence of each piece of third-party code to that code's name.",
        allow_files = True,
    ),
    "_metadata": attr.label(default = "//:pyproject.toml", allow_single_file = True),
    "_python": attr.label(default = "@wheel_tools//:python", allow_single_file = True),
    "_script": attr.label(default = ":sdk.py", allow_single_file = True),
    "_support": attr.label_list(
        default = [":sdk_templates", "//tools/rules:core_exports.lds"],
        allow_files = True,
    ),
}

def _lay_out(ctx, name, arguments = [], inputs = depset()):
    output = ctx.actions.declare_directory(name)
    headers = ctx.attr.library[CcInfo].compilation_context.headers
    args = ctx.actions.args().add_all([ctx.file._script, output.path])
    args.add_all("--headers", headers).add_all(arguments)
    for license, owner in ctx.attr.third_party.items():
        args.add("--license", owner).add_all(license.files)
    ctx.actions.run(
        executable = ctx.file._python,
        arguments = [args],
        inputs = depset(
            [ctx.file._script, ctx.file._metadata] + ctx.files._support + ctx.files.third_party,
            transitive = [headers, inputs],
        ),
        outputs = [output],
        mnemonic = "Sdk",
        use_default_shell_env = True,
    )
    return output

wheel_sdk = rule(
    doc = "Headers, CMake files and licences, for the package that holds libsamebits.so.",
    implementation = lambda ctx: [DefaultInfo(files = depset([_lay_out(ctx, ctx.label.name)]))],
    attrs = _ATTRS,
)

def _archive_impl(ctx):
    cc = ctx.toolchains[_CC_TOOLCHAIN].cc
    archives = [
        library.pic_static_library or library.static_library
        for linker_input in ctx.attr.library[CcInfo].linking_context.linker_inputs.to_list()
        for library in linker_input.libraries
    ]
    binutils = [cc.ld_executable, cc.nm_executable, cc.objcopy_executable, cc.ar_executable]
    folder = _lay_out(
        ctx,
        ctx.label.name + ".files",
        ["--shared", ctx.file.shared, "--binutils"] + binutils + ["--archives"] + archives,
        depset(archives + [ctx.file.shared], transitive = [cc.all_files]),
    )
    archive = ctx.actions.declare_file("samebits-sdk.tar.gz")
    ctx.actions.run(
        executable = ctx.file._python,
        arguments = [ctx.file._archives.path, "tar", archive.path, folder.path],
        inputs = [ctx.file._archives, folder],
        outputs = [archive],
        mnemonic = "SdkArchive",
    )
    return [DefaultInfo(files = depset([archive]), runfiles = ctx.runfiles([archive]))]

_archive = rule(
    implementation = _archive_impl,
    attrs = _ATTRS | {
        "shared": attr.label(allow_single_file = True),
        "_archives": attr.label(default = ":archives.py", allow_single_file = True),
    },
    toolchains = [_CC_TOOLCHAIN],
)

def sdk(name, library, **kwargs):
    """samebits-sdk.tar.gz: headers, a static and a shared library, and CMake and pkg-config files."""
    shared = name + ".shared/libsamebits.so"
    samebits_shared_library(name = shared, deps = [library])
    _archive(name = name, library = library, shared = shared, **kwargs)
