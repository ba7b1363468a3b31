"""Python imports this as it starts, where `enable` or `samebits run` has put it on the path.

Any Python may inherit that path, even an old one that has neither torch nor samebits.
"""

import atexit
import importlib
import importlib.machinery
import importlib.util
import os
import signal
import sys
import traceback
from pathlib import Path

_HERE = Path(__file__).parent


def _run_the_one_that_this_hides() -> None:
    sys.path[:] = [each for each in sys.path if Path(each) != _HERE]
    if importlib.machinery.PathFinder.find_spec("sitecustomize") is not None:
        del sys.modules["sitecustomize"]
        importlib.import_module("sitecustomize")


def _start(setting: str) -> None:
    # The parent may have found samebits by a path of its own making.
    borrowed = [] if importlib.util.find_spec("samebits") else [str(_HERE.parents[1])]
    sys.path += borrowed
    import samebits

    for each in borrowed:
        sys.path.remove(each)
    is_in_a_run = "SAMEBITS_RUN" in os.environ
    if is_in_a_run:
        # Before torch is imported, so that it follows multiprocessing's wait for the children.
        atexit.register(lambda: process.end())
        from samebits._cli.runs import process
    samebits.enable(setting != "lenient")
    if is_in_a_run:
        process.start()


def _start_or_exit() -> None:
    setting = os.environ.get("SAMEBITS_ENABLE")
    # That helper of multiprocessing's runs none of the program's code, and torch is slow to import.
    is_tracker = "multiprocessing.resource_tracker" in " ".join(getattr(sys, "orig_argv", [])[-1:])
    if not setting or is_tracker or importlib.util.find_spec("torch") is None:
        return
    try:
        _start(setting)
    except KeyboardInterrupt:  # Python would report a fatal error.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGINT)
    except Exception:  # Python would carry on, with stock torch.
        traceback.print_exc()
        sys.stderr.write(
            f"samebits: {sys.executable} has torch, but cannot enable the mode. Install samebits"
            " for it, or start it without the variable SAMEBITS_ENABLE\n"
        )
        sys.stderr.flush()
        os._exit(2)


try:
    _run_the_one_that_this_hides()
finally:
    _start_or_exit()
