import subprocess
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tools import provision


@pytest.fixture
def installs(tmp_path, monkeypatch):
    """Replaces pip with a function that records the folders that it fills."""
    folders = []

    def install(packages, folder):
        folder.mkdir()
        folders.append(folder)

    monkeypatch.setenv("SAMEBITS_CACHE", str(tmp_path))
    monkeypatch.setitem(provision._INSTALLERS, "pip", install)
    return folders


def test_concurrent_callers_install_once(installs):
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(provision.provision, ["cuda"] * 8)) == set(installs)
    assert len(installs) == 1


def test_a_failed_install_is_started_afresh(installs, monkeypatch):
    def fail(packages, folder):
        (folder / "half").mkdir(parents=True)
        raise subprocess.CalledProcessError(1, "pip")

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="install 'cuda'"):
        patch.setitem(provision._INSTALLERS, "pip", fail)
        provision.provision("cuda")
    assert not (provision.provision("cuda") / "half").exists()
    assert len(installs) == 1


def test_an_unknown_group_is_named(installs):
    with pytest.raises(SystemExit, match="no group 'nvcc'"):
        provision.provision("nvcc")


def test_bazelisk_chooses_the_pinned_bazel():
    pins = tomllib.loads(Path("tools/pins.toml").read_text())
    assert f"bazel={Path('.bazelversion').read_text().strip()}" in pins["bazel"]["conda"]
