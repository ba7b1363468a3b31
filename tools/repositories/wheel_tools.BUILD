# A script and not a link, through which Python would not find its environment.
genrule(
    name = "launcher",
    outs = ["python"],
    cmd = """printf '#!/bin/sh\\nexec "%s" -I "$$@"\\n' '%{folder}/bin/python' > $@""",
    executable = True,
    visibility = ["//visibility:public"],
)
