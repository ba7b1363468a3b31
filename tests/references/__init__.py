"""Independent references, which share no code with the product.

Each family of the catalogue has a module here whose `check(case, result)` raises unless the result
is right. A fingerprint enters the golden table only after that.
"""

import importlib


def check(family, case, result):
    importlib.import_module(f"{__name__}.{family}").check(case, result)
