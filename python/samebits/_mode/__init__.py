"""Runs torch's own operators on samebits: the inside of `reproducible` and `audit`.

table         what each ATen operator is: passed through, replaced, or not covered
passing       the operators that pass through
replacements  ours, which enter themselves in the table
dispatch      the dispatch mode that follows the table
patches       what has to be caught before a dispatch mode can see it
"""

import samebits._torch  # noqa: F401
from samebits._mode import passing, replacements  # noqa: F401
