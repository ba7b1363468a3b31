load("//tools/rules:switch.bzl", "switch")

package(default_visibility = ["//visibility:public"])

exports_files([
    "action_cache.py",
    "ci.py",
    "pins.toml",
    "provision.py",
])

# --config=nocuda turns this off.
switch(
    name = "cuda",
    build_setting_default = True,
)

config_setting(
    name = "cuda_enabled",
    flag_values = {":cuda": "true"},
)

# Warnings are errors, if the compiler is one that we test with. .bazelrc turns this on.
switch(
    name = "strict",
    build_setting_default = False,
)

config_setting(
    name = "strict_enabled",
    flag_values = {":strict": "true"},
)
