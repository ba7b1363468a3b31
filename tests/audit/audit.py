"""Finds, in compiled code, what could make one machine's results differ from another's.

Each check returns its findings as sorted lines, so an empty list is a pass.
"""

import pathlib
import re
import subprocess

# Patterns for a PTX opcode with all its modifiers.
_FLOAT = r"\.(f16|bf16|tf32|f32|f64)"
_FORBIDDEN_PTX = {
    "approximate": r".*\.(approx|full)\b",
    "flushes subnormals": r".*\.ftz\b",
    "fusable": rf"(add|sub|mul|mad)(?!.*\.r[nzmp]\b).*{_FLOAT}",
    "not rounded to nearest": r".*\.r[zmp]\b",
    "float atomic": rf"(atom|red|redux|multimem)\..*{_FLOAT}",
    "float minimum or maximum": rf"(min|max)\b.*{_FLOAT}",
    "tensor core": r"(mma|wmma|wgmma|tcgen05)\.",
}
_NARROWING = re.compile(r"cvt\..*\.f32\.f64")
# The map engine stores a program's results as any dtype, float32 among them.
_MAY_NARROW = re.compile(r"[< ]float[,>]|::interpret<double, ")
_PTX_FUNCTION = re.compile(r"\.(?:entry|func)\s+(?:\(.*?\)\s*)?([\w$]+)")
_PTX_OPCODE = re.compile(r"(?:^|[{;:])\s*(?:@!?%?\w+\s+)?([a-z]\w*(?:\.[\w:]+)+)")

# What the toolkit's headers and libdevice implement with one exact instruction, or with none.
_EXACT_LIBDEVICE = re.compile(
    r"(fma|sqrt|fabs|copysign)f?|__([fd](add|sub|mul|div|sqrt|rcp)|fmaf?)_rn"  # Arithmetic.
    r"|__(isnan|isinf|finite|signbit)[fd]?|__\w+_as_\w+|__\w+2\w+_r[nz]"  # Tests and conversions.
    r"|(ll|l)?abs|u?(ll)?(min|max)|__u?mul(64)?hi|__(clz|popc|brev|ffs)(ll)?|__byte_perm"
    r"|__(i|u|ill|ull)Atomic\w+|__syncthreads_\w+|__threadfence\w*|__trap"
)
_EXACT_LIBM = re.compile(r"fmaf?|sqrtf?|fe[gs]et(env|round)")

# x86's estimates and x87 transcendentals, and Arm's estimates.
_APPROXIMATE_CPU = re.compile(
    r"v?(rcp|rsqrt|exp2)\w*|f(sin|cos|sincos|ptan|patan|2xm1|yl2x\w*|recp[esx]|rsqrt[es])"
)
# The first byte after any segment or address-size prefix tells x86's encodings apart. Each goes
# with the namespaces, ours and Highway's, that run only where it is known to exist.
_ENCODINGS = {
    "AVX": (r"(6[457] )*c[45] ", r"\b(avx2|avx512|N_AVX2|N_AVX3)::"),
    "AVX-512": (r"(6[457] )*62 ", r"\b(avx512|N_AVX3)::"),
}


def _run(*command, stdin=None):
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=True).stdout


def ptx_opcodes(path):
    """Maps each function's demangled name to the first line of each opcode in it."""
    functions = {}
    opcodes = {}
    for number, line in enumerate(pathlib.Path(path).read_text().splitlines(), 1):
        code = line.partition("//")[0]
        if start := _PTX_FUNCTION.search(code):
            opcodes = functions.setdefault(start[1], {})
        for opcode in _PTX_OPCODE.findall(code):
            opcodes.setdefault(opcode, number)
    names = _run("c++filt", stdin="\n".join(functions)).splitlines()
    return dict(zip(names, functions.values(), strict=True))


def check_ptx(path):
    """Finds forbidden instructions. Only float's functions and the map may narrow a double."""
    findings = []
    for function, opcodes in ptx_opcodes(path).items():
        for opcode, line in opcodes.items():
            reasons = [why for why, pattern in _FORBIDDEN_PTX.items() if re.match(pattern, opcode)]
            if _NARROWING.match(opcode) and not _MAY_NARROW.search(function):
                reasons.append("narrows a double")
            findings += [f"{why}: {opcode} in {function} at {path}:{line}" for why in reasons]
    return sorted(findings)


def check_libdevice(path):
    """Finds the toolkit's math in debug PTX, where only its functions have unmangled names."""
    defined = re.findall(r"\.func\s+(?:\(.*?\)\s*)?(\w+)", pathlib.Path(path).read_text())
    names = {name for name in defined if not name.startswith("_Z")}
    return sorted(f"libdevice: {n} in {path}" for n in names if not _EXACT_LIBDEVICE.fullmatch(n))


def _dynamic_symbols(library, which):
    return {line.split("@")[0] for line in _run("nm", "-Dj", which, library).splitlines()}


def check_imports(library):
    """Finds imports from libm, whose results vary with its version and the CPU."""
    # Python itself has libm loaded.
    libm = re.search(r"/\S+/libm[.-]\S+", pathlib.Path("/proc/self/maps").read_text())[0]
    names = _dynamic_symbols(library, "--undefined-only") & _dynamic_symbols(libm, "--defined-only")
    return sorted(f"libm: {name}" for name in names if not _EXACT_LIBM.fullmatch(name))


def machine_code(library):
    """Maps each function's demangled name to the (first bytes, mnemonic) pairs in it."""
    listing = _run("objdump", "--disassemble", "--demangle", "--insn-width=15", library)
    functions = {}
    for name, body in re.findall(r"^[0-9a-f]+ <(.*)>:\n((?: .*\n)*)", listing, re.MULTILINE):
        instructions = re.findall(r":\t(.{9})[^\t]*\t(?:{\w+} )?(\w+)", body)
        functions.setdefault(name, set()).update(instructions)
    return functions


def check_machine_code(library):
    """Finds approximate instructions, and AVX code that an older CPU could reach.

    A function that is not in an instruction set's namespace is shared by name with the other
    sets, and the linker may keep any one of its copies.
    """
    findings = set()
    for function, instructions in machine_code(library).items():
        for encoded, mnemonic in instructions:
            if _APPROXIMATE_CPU.fullmatch(mnemonic):
                findings.add(f"approximate: {mnemonic} in {function}")
            for isa, (encoding, namespace) in _ENCODINGS.items():
                if re.match(encoding, encoded) and not re.search(namespace, function):
                    findings.add(f"{isa} outside its namespace: {function}")
    return sorted(findings)
