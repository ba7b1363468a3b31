"""Adds the fingerprints of new cases to the golden table, once their references have passed them.

tools/bazel run //tests:write_golden

An entry that is already there is never changed. Those of cases that no longer exist are dropped.
"""

import json
import os
from pathlib import Path

from absl import app

from samebits import _catalogue
from tests import references


def main(_):
    folder = Path(os.environ["BUILD_WORKSPACE_DIRECTORY"], "python/samebits/_catalogue/golden")
    for family in _catalogue.FAMILIES:
        path = folder / _catalogue.golden_file(family).name
        known = json.loads(path.read_bytes()) if path.exists() else {}
        table = {}
        for case in _catalogue.cases(family):
            table[case.name] = known.get(case.name)
            if case.name not in known:
                print(case.name)
                result = case.run()
                references.check(family, case, result)
                table[case.name] = case.fingerprint(result)
        path.write_text(json.dumps(table, indent=0) + "\n")


if __name__ == "__main__":
    app.run(main)
