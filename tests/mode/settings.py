"""Settings that must not change the mode's bits: its way in, and those of a fresh process."""

import contextlib
import json
import os
import subprocess
import sys
from unittest import mock

from samebits._mode import keys
from tests.bits import ISAS

# Our instruction set, torch's, and the threads of both.
_OURS = [ISAS[-1], *ISAS]
_TORCHS = ["default", *({"scalar": "", "neon": ""}.get(isa, isa) for isa in ISAS)]
SETTINGS = list(zip(_OURS, _TORCHS, (1, 2, 3, 5), strict=False))
# Variables that make glibc take the functions that it has for an older CPU.
OTHER_LIBM = {"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-FMA4,-AVX2"}

WAYS_IN = ["keys", "dispatch mode"]


@contextlib.contextmanager
def intercepting(way):
    """The dispatch mode serves as it does on a torch whose lower key cannot."""
    keys.register()
    with mock.patch.object(keys, "HAS_LOWER", keys.HAS_LOWER and way == "keys"):
        yield


def variables(setting):
    """Those of the environment."""
    isa, capability, threads = setting
    ours = {"SAMEBITS_ISA": isa, "OMP_NUM_THREADS": str(threads), "MKL_DYNAMIC": "false"}
    return ours | ({"ATEN_CPU_CAPABILITY": capability} if capability else {})


def run(module, setting, *arguments):
    """The JSON on the last line that the module prints."""
    command, environment = [sys.executable, "-m", module, *arguments], variables(setting)
    done = subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])
