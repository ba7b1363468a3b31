exports_files([
    "core_exports.lds",
    "module_exports.lds",
    "pytest_main.py",
])
