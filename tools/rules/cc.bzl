"""C++ targets, built with the project's flags."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")
load(":flags.bzl", "HOST_FLAGS", "SCALAR_FLAGS", "SIMD_FLAGS", "STANDARD", "if_strict")
load(":precompiled.bzl", "USE_PRECOMPILED", "precompiled_header")

def _include_prefix():
    """cc/core/x.h is "samebits/core/x.h" and cuda/x.h "samebits/cuda/x.h". Others keep their path."""
    folders = native.package_name().split("/")
    if folders[0] == "cc":
        return "/".join(["samebits"] + folders[1:])
    if folders[0] == "cuda":
        return "/".join(["samebits"] + folders)
    return None

def _compiled(rule, copts = [], precompiled = Label(":precompiled"), **kwargs):
    copts = HOST_FLAGS + if_strict(["-Werror"]) + copts
    cxxopts = [STANDARD]
    if kwargs.get("srcs"):
        private_deps = "implementation_deps" if rule == cc_library else "deps"
        kwargs[private_deps] = kwargs.get(private_deps, []) + [precompiled]
        cxxopts += USE_PRECOMPILED

    # Hidden visibility rules out Bazel's habit of linking tests against a .so for each library.
    rule(copts = copts, cxxopts = cxxopts, linkstatic = True, **kwargs)

def samebits_library(name, alwayslink = True, **kwargs):
    """A cc_library. All of it is linked, since nothing in a shared library calls the public API."""
    _compiled(
        cc_library,
        name = name,
        alwayslink = alwayslink,
        include_prefix = _include_prefix(),
        **kwargs
    )

def samebits_binary(name, **kwargs):
    """A cc_binary."""
    _compiled(cc_binary, name = name, **kwargs)

def samebits_cc_test(name, deps = [], **kwargs):
    """A cc_test with GoogleTest and its main()."""
    _compiled(cc_test, name = name, deps = deps + [Label("@googletest")], **kwargs)

def simd_library(name, srcs, hdrs = [], deps = [], copts = [], testonly = None, **kwargs):
    """Compiles `srcs` once for each instruction set of the target CPU.

    Each compilation defines SAMEBITS_ISA as the set's name, and SAMEBITS_ISA_<NAME>. All but the
    scalar one can include Highway.

    Args:
      name: The library that holds every variant.
      srcs: The sources, which put all that they define in a namespace named SAMEBITS_ISA.
      hdrs: Headers, for `srcs` and for dependents.
      deps: Libraries, for `srcs` and for dependents.
      copts: Further flags for every variant.
      testonly: As for any rule.
      **kwargs: Passed to the library `name`.
    """
    headers = name + ".headers"
    common = dict(testonly = testonly, visibility = ["//visibility:private"])
    samebits_library(name = headers, hdrs = hdrs, deps = deps, **common)

    def variant(isa, flags = [], needs = [], **constraints):
        precompiled = "{}.{}.precompiled".format(name, isa)
        precompiled_header(
            name = precompiled,
            copts = flags + copts,
            deps = needs,
            **(common | constraints)
        )
        samebits_library(
            name = name + "." + isa,
            srcs = srcs,
            copts = flags + copts,
            local_defines = ["SAMEBITS_ISA=" + isa, "SAMEBITS_ISA_" + isa.upper()],
            precompiled = precompiled,
            deps = [headers] + needs,
            **(common | constraints)
        )
        return name + "." + isa

    variants = {"//conditions:default": []}
    for cpu, sets in SIMD_FLAGS.items():
        constraint = Label("@platforms//cpu:" + cpu)
        variants[constraint] = [
            variant(isa, flags, [Label("@highway")], target_compatible_with = [constraint])
            for isa, flags in sets.items()
        ]

    # The linker keeps the first copy of an inline function, so the most portable variant leads.
    samebits_library(
        name = name,
        deps = [variant("scalar", SCALAR_FLAGS)] + select(variants),
        testonly = testonly,
        **kwargs
    )

def shared_object(name, exports, linkopts = [], additional_linker_inputs = [], **kwargs):
    """A shared object named `name` that exports only what the version script `exports` lists."""
    samebits_binary(
        name = name,
        additional_linker_inputs = [exports] + additional_linker_inputs,
        linkopts = ["-Wl,--version-script=$(location {})".format(exports)] + linkopts,
        linkshared = True,
        **kwargs
    )

def samebits_shared_library(name, deps, linkopts = [], **kwargs):
    """Links `deps` into libsamebits.so.

    It exports the default-visible symbols that are in namespace samebits or start with samebits_.

    Args:
      name: The target. A name that ends in "libsamebits.so" is also the file's path in the package.
      deps: The core and a CUDA runtime.
      linkopts: Further linker flags.
      **kwargs: Attributes common to all rules.
    """
    soname = "libsamebits.so"
    file = name if name.endswith(soname) else soname

    # python_extension reads this to learn what it must not link a second time.
    cc_library(name = name + ".contents", deps = deps, **kwargs)
    shared_object(
        name = file,
        exports = Label(":core_exports.lds"),
        linkopts = ["-Wl,-soname," + soname, "-Wl,--no-undefined"] + linkopts,
        deps = [name + ".contents"],
        **kwargs
    )
    if file != name:
        native.alias(name = name, actual = file, **kwargs)
