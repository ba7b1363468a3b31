exports_files([
    "archives.py",
    "sdk.py",
])

filegroup(
    name = "sdk_templates",
    srcs = glob(["templates/*"]),
    visibility = ["//:__pkg__"],
)
