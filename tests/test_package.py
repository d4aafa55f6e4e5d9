"""The package's names: loaded on first use, and yet seen by editors."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import mirestore


def test_importing_is_light_and_the_subpackages_follow():
    code = "import sys, mirestore; print('numpy' in sys.modules, mirestore.operators.Warp.__name__, mirestore.solvers)"
    words = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert words[:4] == ["False", "Warp", "<module", "'mirestore.solvers'"]


@pytest.mark.parametrize("package", [mirestore, mirestore.solvers])
def test_type_checkers_are_shown_the_names_that_load(package):
    (guarded,) = (
        node for node in ast.parse(Path(package.__file__).read_text("utf-8")).body if isinstance(node, ast.If)
    )
    shown = {name.asname: line.module or name.name for line in guarded.body for name in line.names}
    assert shown == package._HOMES


def test_an_unknown_name_is_an_attribute_error():
    assert not hasattr(mirestore, "restor")
