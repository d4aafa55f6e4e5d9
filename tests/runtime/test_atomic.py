"""Files appear whole or not at all."""

import signal
import subprocess
import sys

import pytest

from mirestore import InputError
from mirestore._runtime.atomic import check_writable, whole_file


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "model.npz"
    with whole_file(path) as temporary:
        temporary.write_text("old")
    with pytest.raises(KeyboardInterrupt), whole_file(path) as temporary:
        temporary.write_text("new")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_a_terminated_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "a.png"
    path.write_text("old")
    code = (
        "import signal, sys; from mirestore._runtime.atomic import whole_file\n"
        "with whole_file(sys.argv[1]) as temporary: temporary.write_text('new'); signal.raise_signal(signal.SIGTERM)"
    )
    assert subprocess.run([sys.executable, "-c", code, path], check=False).returncode == -signal.SIGTERM
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_permissions(tmp_path, mode):
    path = tmp_path / "a.png"
    path.touch()
    path.chmod(mode)
    with whole_file(path) as temporary:
        assert temporary.stat().st_mode & 0o077 == 0
        temporary.write_text("new")
    assert (path.stat().st_mode & 0o777, path.read_text()) == (mode, "new")
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_bad_paths_are_found_without_leaving_anything(tmp_path):
    check_writable(tmp_path / "out.png")
    with pytest.raises(InputError, match="no folder"):
        check_writable(tmp_path / "missing" / "out.png")
    with pytest.raises(InputError, match="it is a folder"):
        check_writable(tmp_path)
    assert not list(tmp_path.iterdir())
