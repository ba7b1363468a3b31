"""Reading a folder, such as one from transformers' save_pretrained or its Trainer."""

import dataclasses
import functools
import re
from pathlib import Path
from typing import Any

from samebits._cli.checkpoints import files
from samebits._cli.checkpoints.values import Lazy, Opaque, reading

# A file with one of these that cannot be read is trouble, even beside its exact copy.
_CHECKPOINT_SUFFIXES = (".ckpt", ".npy", ".npz", ".pt", ".pth", ".safetensors")

# As in model.safetensors.index.json and model.safetensors.index.fp16.json.
_INDEX = re.compile(r"(?P<stem>.+)(?P<suffix>\.\w+)\.index(?P<variant>\.[^.]+)?\.json", re.I)


@dataclasses.dataclass
class Folder:
    """Its lazy files and folders by name, where a sharded model is one file.

    Attributes:
        entries: What is compared.
        skipped: The names of what is not.
    """

    entries: dict[str, Lazy]
    skipped: list[str]

    def weights(self) -> str:
        """The name of the model's weights."""
        names = [name for name in self.entries if _role(name)]
        names = [name for name in names if _role(name) == "model"] or names
        if len(names) != 1:
            raise ValueError(
                f"it is compared with one file, and holds {', '.join(names)}: name one of those"
                if names
                else "it is compared with one file, and holds no model's weights"
            )
        return names[0]


def load(path: Path) -> Folder:
    """Lists a folder, and reads the indexes in it."""
    folder, here = Folder({}, []), path.resolve()
    for each in sorted(path.iterdir()):
        if each.name.startswith("."):
            folder.skipped.append(each.name)
        elif each.is_dir() and not here.is_relative_to(each.resolve()):
            folder.entries[each.name] = _lazy(load, each)
        elif each.is_file() or not each.exists():  # A broken link is a file that cannot be read.
            folder.entries[each.name] = _lazy(_load_file, each)
        else:
            folder.skipped.append(each.name)
    for match in filter(None, map(_INDEX.fullmatch, list(folder.entries))):
        index_path = path / match[0]
        with reading(index_path):
            if not files.is_index(index := files.load_json(index_path)):
                continue
            for taken in (match[0], *map(str, files.shards_of(index))):
                folder.entries.pop(taken, None)
        whole = match.expand(r"\g<stem>\g<variant>\g<suffix>")
        sharded = _lazy(functools.partial(files.load_sharded, index=index), index_path)
        folder.entries[match[0] if whole in folder.entries else whole] = sharded
    return folder


def paired(a: Folder, b: Folder) -> list[tuple[str | None, str | None]]:
    """The names to compare. Weights pair up whatever their format, and None is for no partner."""
    spare = [name for name in b.entries if name not in a.entries]
    pairs: list[tuple[str | None, str | None]] = []
    for name in a.entries:
        partner = name if name in b.entries else None
        if partner is None and _role(name):
            partner = next((each for each in spare if _role(each) == _role(name)), None)
            spare = [each for each in spare if each != partner]
        pairs.append((name, partner))
    return sorted([*pairs, *((None, name) for name in spare)], key=lambda x: x[0] or x[1] or "")


def _role(name: str) -> str | None:
    """What model.safetensors and pytorch_model.bin have in common, and None for other files."""
    match = re.fullmatch(r"(?:pytorch_)?(.*model.*)\.(?:safetensors|bin|pt|pth)", name)
    return match[1] if match else None


def _lazy(read: Any, path: Path) -> Lazy:
    return Lazy(reading(path)(functools.partial(read, path)))


def _load_file(path: Path) -> Any:
    suffix = path.suffix.lower()
    try:
        return files.load(path)
    except OSError:
        raise
    except Exception as error:
        # Any program may call its files .bin.
        is_torchs = "pytorch_model" in path.name or not isinstance(error, files.UnknownFormatError)
        if suffix in _CHECKPOINT_SUFFIXES or (suffix == ".bin" and is_torchs):
            raise
    try:
        return files.load_json(path) if suffix == ".json" else Opaque(path)
    except ValueError:
        return Opaque(path)
