"""Cached kernels follow the source of what they call."""

import os
import subprocess
import sys

KERNEL = "from mirestore._runtime.compilation import compiled\n{}\n@compiled\ndef {}(x):\n    return {}\n"
SOURCES = {
    "__init__": "",
    "plain": "OFFSET = 10\n",
    "inner": KERNEL.format("", "inner", "2 * x"),
    "middle": KERNEL.format("from .inner import inner", "middle", "inner(x)"),
    "outer": KERNEL.format("from .middle import middle\nfrom .plain import OFFSET", "outer", "middle(x) + OFFSET"),
}


def test_a_kernel_is_compiled_again_only_when_a_callee_or_a_constant_changes(tmp_path):
    def call_after(**edits):
        for name, source in edits.items():
            (tmp_path / "kernels" / f"{name}.py").write_text(source)
        code = "from kernels.outer import outer; print(outer(1), len(outer.stats.cache_hits))"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        said = subprocess.check_output([sys.executable, "-B", "-c", code], cwd=tmp_path, env=environment)
        value, hits = map(int, said.split())
        return value, "cached" if hits else "compiled"

    (tmp_path / "kernels").mkdir()
    assert call_after(**SOURCES) == (12, "compiled")
    assert call_after(plain="OFFSET = 10  # only a comment\n") == (12, "cached")
    assert call_after(inner=KERNEL.format("", "inner", "3 * x")) == (13, "compiled")
    assert call_after(plain="OFFSET = 20\n") == (23, "compiled")
