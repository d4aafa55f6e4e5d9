"""Evaluation stands on the rest of the package, and nothing below it reaches up."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize("module", ["aligning", "loss", "torch"])
def test_lower_layers_do_not_load_the_evaluation(module):
    if module == "torch":
        pytest.importorskip("torch")
    code = f"import sys, mirestore.{module}; print('mirestore.evaluation' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
