"""`ld50 fetch`, against a server on loopback."""

import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

import ld50
from ld50.data.public import PUBLIC_SETS, PublicSet, Remote

CONTENT = b"x,label\n1.5,a\n2.5,b\n"


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """The folder that is served, with a made-up set called `toy` in it."""
    served = tmp_path / "served"
    served.mkdir()
    (served / "t+.csv").write_bytes(CONTENT)
    (served / "u.gz").write_bytes(gzip.compress(CONTENT))
    sha = hashlib.sha256(CONTENT).hexdigest()
    files = (
        Remote("a.csv", "t+.csv", sha),
        Remote("b.gz", "t+.csv", sha),
        Remote("c.gz", "u.gz", sha),
    )
    monkeypatch.setitem(PUBLIC_SETS, "toy", PublicSet("Toy credit", "its home", files))
    monkeypatch.setattr(SimpleHTTPRequestHandler, "log_message", lambda *_: None)
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("LD50_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("LD50_DATA", str(tmp_path / "data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield served
        server.shutdown()


def test_files_are_fetched_once_and_credited(mirror, cli):
    status, out, _ = cli("fetch toy")
    assert status == 0 and "Toy credit" in out
    for path in mirror.iterdir():
        path.unlink()
    plain, *packed = ld50.fetch("toy").paths
    assert {plain.read_bytes(), *(gzip.decompress(path.read_bytes()) for path in packed)} == {
        CONTENT
    }


@pytest.mark.parametrize(
    ("content", "message"), [(b"other", "checksum"), (None, "Cannot download")]
)
def test_a_bad_download_leaves_nothing(mirror, cli, tmp_path, content, message):
    (mirror / "t+.csv").write_bytes(content) if content else (mirror / "t+.csv").unlink()
    status, _, errors = cli("fetch toy")
    assert status == 2 and message in errors and "its home" in errors
    assert not list((tmp_path / "data/toy").iterdir())


def test_a_changed_file_is_reported_and_not_replaced(mirror):
    path = ld50.fetch("toy").paths[0]
    path.write_text("mine")
    with pytest.raises(ld50.Ld50Error, match="Move it away"):
        ld50.fetch("toy")
    assert path.read_text() == "mine"


@pytest.mark.parametrize("name", ["nsl-kdd", "kddcup99", "pima"])
def test_the_real_sets_pass_their_checksums(shared, mirror, name):
    for remote in PUBLIC_SETS[name].files:
        content = (shared / name / remote.name).read_bytes()
        unpack = remote.name.endswith(".gz") and not remote.source.endswith(".gz")
        (mirror / remote.source).parent.mkdir(parents=True, exist_ok=True)
        (mirror / remote.source).write_bytes(gzip.decompress(content) if unpack else content)
    assert all((shared / name / path.name).exists() for path in ld50.fetch(name).paths)


def test_a_manual_set_says_where_to_go(mirror, cli):
    assert "manual download, from https://www.unb.ca" in cli("fetch cicids2017")[2]
    assert "Did you mean 'nsl-kdd'" in cli("fetch nslkdd")[2]
