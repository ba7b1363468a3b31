"""Runs clang-tidy as build actions, so that it is parallel and cached. See --config=clang-tidy."""

load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")

# Without the precompiled header, a source that lacks an include of its own is found out.
_FILE_FLAGS = ["-c", "-o", "-MF", "-include"]

def _compiler_flags(argv):
    """The flags of a real compilation, less its files and what only GCC understands."""
    flags = []
    for previous, flag in zip(argv, argv[1:]):
        names_a_file = previous in _FILE_FLAGS or flag in _FILE_FLAGS + ["-MD"]
        if not names_a_file and flag != "-fno-canonical-system-headers":
            flags.append(flag)
    return flags

def _clang_tidy_impl(target, ctx):
    # The AVX2 variant of a simd_library stands for the AVX-512 one, which has the same text.
    if CcInfo not in target or ctx.label.name.endswith(".avx512"):
        return []
    sources = {file.path: file for file in getattr(ctx.rule.files, "srcs", [])}
    reports = []
    for action in target.actions:
        if action.mnemonic != "CppCompile":
            continue
        source = sources[action.argv[action.argv.index("-c") + 1]]
        reports.append(ctx.actions.declare_file("_tidy/{}/{}".format(ctx.label.name, source.basename)))
        ctx.actions.run_shell(
            command = 'report=$1; shift; "$@" >"$report" 2>&1 || { cat "$report"; exit 1; }',
            arguments = [
                reports[-1].path,
                ctx.file._clang_tidy.path,
                "--quiet",
                "--config-file=" + ctx.file._config.path,
                source.path,
                "--",
            ] + _compiler_flags(action.argv) + ["-Wno-everything"],
            inputs = depset(
                sources.values() + [ctx.file._clang_tidy, ctx.file._config],
                transitive = [target[CcInfo].compilation_context.headers] + [
                    dep[CcInfo].compilation_context.headers
                    for dep in getattr(ctx.rule.attr, "deps", []) +
                               getattr(ctx.rule.attr, "implementation_deps", [])
                ],
            ),
            outputs = [reports[-1]],
            mnemonic = "ClangTidy",
            progress_message = "Linting " + source.short_path,
            use_default_shell_env = True,
        )
    return [OutputGroupInfo(clang_tidy = depset(reports))]

clang_tidy = aspect(
    implementation = _clang_tidy_impl,
    attrs = {
        "_clang_tidy": attr.label(default = "@clang_tidy//:clang-tidy", allow_single_file = True),
        "_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
    },
)
