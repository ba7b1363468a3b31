workspace(name = "samebits")

# Bazel's own files load these repositories. Stand-ins that forward to its built-in rules spare
# every download; under bzlmod the real modules serve the same BUILD files.
[
    local_repository(
        name = name,
        path = "tools/stand_ins/" + name,
    )
    for name in [
        "bazel_skylib",
        "rules_cc",
        "rules_license",
        "rules_python",
    ]
]

load("//tools/repositories:repositories.bzl", "samebits_repositories")

samebits_repositories()

register_toolchains("//tools/toolchains:all")
