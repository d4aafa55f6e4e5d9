"""What was found, for people to look at: Matplotlib figures, and one self-contained HTML page."""

from .diagnostics import coverage, shares
from .figures import plot_convergence, plot_coverage, plot_frames, plot_kernels, plot_scores
from .page import comparison_section, restoration_section, table_section, write_page, write_report

__all__ = [
    "comparison_section",
    "coverage",
    "plot_convergence",
    "plot_coverage",
    "plot_frames",
    "plot_kernels",
    "plot_scores",
    "restoration_section",
    "shares",
    "table_section",
    "write_page",
    "write_report",
]
