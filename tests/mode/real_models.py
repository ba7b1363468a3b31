"""Checks pretrained models in strict mode, under each setting of instruction sets and threads.

tools/bazel run //tests/mode:real_models

It downloads the models from the Hugging Face Hub, prints one fingerprint for each check, and exits
with 1 unless every setting gives the expected ones.
"""

import json

import transformers
from absl import app, flags, logging

import samebits
from tests.mode import (
    real_gaussian_process,
    real_half,
    real_ppo,
    real_spectrogram,
    real_text,
    real_vision,
    real_wgan,
    settings,
)

_FAMILIES = {
    "gaussian_process": real_gaussian_process,
    "half": real_half,
    "ppo": real_ppo,
    "spectrogram": real_spectrogram,
    "text": real_text,
    "vision": real_vision,
    "wgan": real_wgan,
}

_ONLY = flags.DEFINE_multi_enum("only", list(_FAMILIES), _FAMILIES, "The models to check.")
_ONCE = flags.DEFINE_bool("once", False, "Runs in this process alone, and prints JSON.")


def main(_):
    families = [_FAMILIES[name] for name in _ONLY.value]
    if _ONCE.value:
        logging.set_verbosity(logging.WARNING)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        checks = (check for family in families for check in family.checks())
        print(json.dumps({name: samebits.fingerprint(result) for name, result in checks}))
        return 0
    runs, only = [], [f"--only={name}" for name in _ONLY.value]
    for setting in settings.SETTINGS:
        print("samebits {}, torch {!r}, {} threads".format(*setting), flush=True)
        runs.append(settings.run("tests.mode.real_models", setting, "--once", *only))
    for name in runs[0]:
        print(f"{name:<28}", *sorted({run[name] for run in runs}))
    expected = {name: start for family in families for name, start in family.EXPECTED.items()}
    if all({name: found[:16] for name, found in run.items()} == expected for run in runs):
        return 0
    print(f"These are not all the expected ones, which start {expected}")
    return 1


if __name__ == "__main__":
    app.run(main)
