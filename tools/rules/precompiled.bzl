"""Parses the standard headers once, which is most of the time that a small source takes.

GCC reads the header's text instead wherever the flags differ, so only speed depends on this.
"""

load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")
load(":flags.bzl", "HOST_FLAGS", "STANDARD")

_CC_TOOLCHAIN = "@bazel_tools//tools/cpp:toolchain_type"
_NAME = "samebits_precompiled.h"

# For the sources of a target that has a precompiled_header among its private dependencies.
USE_PRECOMPILED = ["-include", _NAME]

def _precompile(ctx, toolchain, header, context):
    output = ctx.actions.declare_file(_NAME + ".gch", sibling = header)
    features = cc_common.configure_features(
        ctx = ctx,
        cc_toolchain = toolchain,
        requested_features = ctx.features,
        unsupported_features = ctx.disabled_features,
    )
    options = ctx.fragments.cpp
    flags = cc_common.get_memory_inefficient_command_line(
        feature_configuration = features,
        action_name = "c++-compile",
        variables = cc_common.create_compile_variables(
            feature_configuration = features,
            cc_toolchain = toolchain,
            source_file = header.path,
            output_file = output.path,
            user_compile_flags = options.copts + options.cxxopts + HOST_FLAGS + [STANDARD] + ctx.attr.copts,
            system_include_directories = context.system_includes,
            use_pic = True,
        ),
    )
    ctx.actions.run(
        executable = cc_common.get_tool_for_action(
            feature_configuration = features,
            action_name = "c++-compile",
        ),
        arguments = ["-x", "c++-header"] + flags,
        inputs = depset([header], transitive = [context.headers, toolchain.all_files]),
        outputs = [output],
        mnemonic = "Precompile",
        progress_message = "Precompiling headers for %{label}",
        use_default_shell_env = True,
    )
    return output

def _precompiled_header_impl(ctx):
    toolchain = ctx.toolchains[_CC_TOOLCHAIN].cc
    files = [ctx.actions.declare_file("{}/{}".format(ctx.label.name, _NAME))]
    ctx.actions.symlink(output = files[0], target_file = ctx.file._header)
    if toolchain.compiler == "gcc":
        deps = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps])
        files.append(_precompile(ctx, toolchain, files[0], deps.compilation_context))
    return [CcInfo(compilation_context = cc_common.create_compilation_context(
        headers = depset(files),
        quote_includes = depset([files[0].dirname]),
    ))]

precompiled_header = rule(
    doc = "precompiled.h, for the sources that are compiled with `copts` after the usual flags.",
    implementation = _precompiled_header_impl,
    attrs = {
        "copts": attr.string_list(),
        "deps": attr.label_list(providers = [CcInfo]),
        "_header": attr.label(default = ":precompiled.h", allow_single_file = True),
    },
    fragments = ["cpp"],
    provides = [CcInfo],
    toolchains = [_CC_TOOLCHAIN],
)
