workspace(name = "samebits")

# Bazel loads these three while it starts. Stand-ins that forward to its built-in rules spare every
# download; under bzlmod the real modules serve the same BUILD files.
local_repository(
    name = "bazel_skylib",
    path = "tools/stand_ins/bazel_skylib",
)

local_repository(
    name = "rules_cc",
    path = "tools/stand_ins/rules_cc",
)

local_repository(
    name = "rules_python",
    path = "tools/stand_ins/rules_python",
)

load("//tools/repositories:repositories.bzl", "samebits_repositories")

samebits_repositories()

register_toolchains("//tools/toolchains:all")
