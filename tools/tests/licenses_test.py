"""The wheel and the SDK ship the licences of the third-party code in them, and no others."""

import tarfile
import zipfile
from pathlib import Path

import pytest

from tools.repositories.licenses import license_of

# Words from the start and the end of each text.
_CORE = {
    "dlpack": ("Apache License", "limitations under the License"),
    "highway": ("The Highway Project Authors", "POSSIBILITY OF SUCH DAMAGE"),
    "nlohmann_json": ("Niels Lohmann", "OTHER DEALINGS IN THE"),
}
_BINDINGS = {
    "nanobind": ("Wenzel Jakob", "POSSIBILITY OF SUCH DAMAGE"),
    "pybind11": ("Wenzel Jakob", "POSSIBILITY OF SUCH DAMAGE"),
    "robin_map": ("Thibaut Goetghebuer-Planchon", "OTHER DEALINGS IN THE"),
}
_CUDA = {"cuda": ("NVIDIA", "cudart_static")}


def _assert_licenses(files, folder, library, expected):
    if b"cudaErrorInsufficientDriver" in files[library]:  # The CUDA runtime is linked in.
        expected = expected | _CUDA
    texts = {Path(name).stem: files[name].decode() for name in files if name.startswith(folder)}
    assert texts.keys() == expected.keys()
    assert len(set(texts.values())) == len(texts)
    for name, words in expected.items():
        assert all(each in texts[name] for each in words), name
        assert "#include" not in texts[name]


def test_wheel():
    (wheel,) = Path("wheel").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    folder = "samebits/third_party_licenses/"
    _assert_licenses(files, folder, "samebits/libsamebits.so", _CORE | _BINDINGS)


def test_sdk():
    with tarfile.open("samebits-sdk.tar.gz") as archive:
        files = {entry.name: archive.extractfile(entry).read() for entry in archive}
    folder = "samebits-sdk/third_party_licenses/"
    _assert_licenses(files, folder, "samebits-sdk/lib/libsamebits.so", _CORE)


def test_a_package_with_no_licence_stops_the_build(tmp_path):
    other = tmp_path / "code-extras-1.0.dist-info/licenses"
    other.mkdir(parents=True)
    (other / "LICENSE").write_text("Another package's.")
    with pytest.raises(SystemExit, match="no licence of code"):
        license_of(tmp_path, "code")
