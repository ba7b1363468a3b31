# Sourced by the scripts of this repository. Sets `root` and SAMEBITS_PYTHON, defines `provision`.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# An absolute path, so that Bazel notices when `python3` comes to mean another interpreter.
SAMEBITS_PYTHON=$("${SAMEBITS_PYTHON:-python3}" -c '
import sys
if sys.version_info < (3, 11):
    sys.exit("samebits needs Python 3.11 or newer; name one in SAMEBITS_PYTHON")
print(sys.executable)')
export SAMEBITS_PYTHON

# Prints the folder of a group of tools/pins.toml, installing it on first use.
provision() { "$SAMEBITS_PYTHON" "$root/tools/provision.py" "$@"; }
