"""Builds the wheel."""

def _in_package(file):
    return "samebits/{}={}".format(file.tree_relative_path, file.path)

def _wheel_impl(ctx):
    # The file's name holds the oldest glibc that can load it, which is known only after linking.
    folder = ctx.actions.declare_directory(ctx.label.name)
    files = [
        file
        for file in ctx.attr.package[DefaultInfo].default_runfiles.files.to_list()
        if file.short_path.startswith(ctx.attr.root)
    ]
    sdk = ctx.actions.args().add_all([ctx.file.sdk], map_each = _in_package)
    ctx.actions.run(
        executable = ctx.file._python,
        arguments = [ctx.file._archives.path, "wheel", folder.path] + [
            "{}={}".format(file.short_path.removeprefix(ctx.attr.root), file.path)
            for file in files
        ] + [sdk],
        inputs = files + ctx.files.metadata + [ctx.file._archives, ctx.file.sdk],
        outputs = [folder],
        mnemonic = "Wheel",
        progress_message = "Packing the wheel",
    )
    return [DefaultInfo(files = depset([folder]), runfiles = ctx.runfiles([folder]))]

wheel = rule(
    doc = "A folder that holds one wheel, for the Python that the build is for.",
    implementation = _wheel_impl,
    attrs = {
        "metadata": attr.label_list(allow_files = True, doc = "pyproject.toml and files it names."),
        "package": attr.label(doc = "A Python library. Its sources and data go into the wheel."),
        "root": attr.string(doc = "The folder that becomes the top of the wheel."),
        "sdk": attr.label(allow_single_file = True, doc = "A folder to merge into the package."),
        "_archives": attr.label(default = ":archives.py", allow_single_file = True),
        "_python": attr.label(default = "@wheel_tools//:python", allow_single_file = True),
    },
)
