"""The header that includes the whole C++ API."""

load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")

_SCRIPT = r"""
set -euo pipefail
out=$1 && shift
{
  echo "// The whole C++ API, apart from DLPack's. The headers below are its manual."
  echo '#pragma once'
  echo
  {
    grep -l SAMEBITS_API "$@" | xargs grep -L dlpack/dlpack.h
    echo cc/core/version.h
  } | sed -E 's|^(.*/)?cc/(.*)|#include "samebits/\2"|' | LC_ALL=C sort
} >"$out"
"""

def _umbrella_header_impl(ctx):
    headers = [
        header
        for header in ctx.attr.library[CcInfo].compilation_context.headers.to_list()
        if header.is_source and header.owner.workspace_name == ctx.label.workspace_name and
           not header.dirname.endswith("/internal")
    ]
    ctx.actions.run_shell(
        command = _SCRIPT,
        arguments = [file.path for file in [ctx.outputs.out] + headers],
        inputs = headers,
        outputs = [ctx.outputs.out],
        mnemonic = "Umbrella",
        use_default_shell_env = True,
    )

umbrella_header = rule(
    doc = "Includes each header of `library` outside internal/ that marks something SAMEBITS_API.",
    implementation = _umbrella_header_impl,
    attrs = {
        "library": attr.label(providers = [CcInfo]),
        "out": attr.output(),
    },
)
