exports_files(["cuobjdump"])
