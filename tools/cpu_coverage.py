"""Prints what gcov's counts show to be unreached in cc/cpu. `tools/check coverage` runs it.

A line or a branch counts as reached if any instruction set and any instantiation reaches it.
"""

import collections
import json
import re
import subprocess
import sys
from pathlib import Path


def main(folder: Path) -> None:
    """Reads the .gcda files under a folder, and the .gcno files beside them."""
    lines: dict[tuple[str, int], bool] = collections.defaultdict(bool)
    branches: dict[tuple[str, int, int, int], bool] = collections.defaultdict(bool)
    for counts in folder.rglob("cc/cpu/**/*.gcda"):
        command = ["gcov", "--json-format", "--stdout", "--branch-probabilities", str(counts)]
        for file in json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))[
            "files"
        ]:
            if not (match := re.search(r"(?:cc|samebits)/(cpu/(?:simd/)?\w+\.\w+)$", file["file"])):
                continue
            for line in file["lines"]:
                place = f"cc/{match[1]}", line["line_number"]
                lines[place] |= line["count"] > 0
                ways = line["branches"]
                # A call that may throw counts as a branch, whose two ways are listed together.
                calls = {i // 2 for i, way in enumerate(ways) if way["throw"]}
                ways = [way for i, way in enumerate(ways) if i // 2 not in calls]
                for i, way in enumerate(ways):
                    branches[*place, len(ways), i] |= way["count"] > 0
    if not lines:
        sys.exit(f"no counts under {folder}")
    partly = {key[:2] for key, taken in branches.items() if not taken}
    for (name, number), ran in sorted(lines.items()):
        if not ran or (name, number) in partly:
            text = Path(name).read_text().splitlines()[number - 1].strip()
            print(f"{name}:{number}: {'a branch is never taken' if ran else 'never runs'}: {text}")
    for what, reached in (("lines", lines.values()), ("branches", branches.values())):
        print(f"{sum(reached)} of {len(reached)} {what} reached")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
