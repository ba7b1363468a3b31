exports_files(["archives.py"])
