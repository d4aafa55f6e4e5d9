"""Files appear whole or not at all."""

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


def test_bad_paths_are_found_without_leaving_anything(tmp_path):
    check_writable(tmp_path / "out.png")
    with pytest.raises(InputError, match="no folder"):
        check_writable(tmp_path / "missing" / "out.png")
    with pytest.raises(InputError, match="it is a folder"):
        check_writable(tmp_path)
    assert not list(tmp_path.iterdir())
