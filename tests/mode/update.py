"""Rewrites docs/coverage.md, and adds to golden.json what agrees with stock torch.

tools/bazel run //tests/mode:update

An entry that is already there is never changed. Those that no longer exist are dropped.
"""

import json
import os
from pathlib import Path

from absl import app

from tests.mode import coverage, models, samples, vision_models


def main(_):
    root = Path(os.environ["BUILD_WORKSPACE_DIRECTORY"])
    (root / "docs/coverage.md").write_text(coverage.page())
    known, table = samples.golden(), {}
    for sample in samples.ALL:
        for dtype in samples.DTYPES:
            samples.assert_agrees_with_torch(sample, dtype)
        table[sample] = known.get(sample) or samples.fingerprint(sample)
    for family in models, vision_models:
        for kind in family.KINDS:
            table[kind] = known.get(kind) or family.trained_fingerprint(kind)
    (root / "tests/mode/golden.json").write_text(json.dumps(table, indent=0) + "\n")


if __name__ == "__main__":
    app.run(main)
