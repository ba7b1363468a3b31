"""`python -m samebits`, which is the `samebits` command."""

import sys

from samebits._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
