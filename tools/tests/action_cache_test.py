import os
import shlex

import pytest

from tools import action_cache


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Five files of 100 bytes, from the one used longest ago, in a cache with room for three."""
    monkeypatch.setenv("SAMEBITS_CACHE", str(tmp_path / "a cache"))
    monkeypatch.setattr(action_cache, "_LIMIT_BYTES", 300)
    action_cache.prepare()
    paths = [tmp_path / "a cache/actions/cas/00" / name for name in "cadeb"]
    for age, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(100))
        os.utime(path, (age, age))
    return paths


def test_the_bazelrc_names_the_folder(files):
    assert f"--disk_cache={files[0].parents[2]}" in shlex.split(action_cache.prepare().read_text())


def test_the_files_used_last_are_kept(files):
    os.utime(action_cache.prepare(), (0, 0))
    assert all(file.exists() for file in files)  # No trim was due.
    action_cache.prepare()
    assert [file.exists() for file in files] == [False, False, True, True, True]
