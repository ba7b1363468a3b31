exports_files(["licenses.py"])
