"""What was found, for people to look at: Matplotlib figures, and one self-contained HTML page."""

from .diagnostics import coverage, shares
from .figures import (
    plot_convergence,
    plot_coverage,
    plot_frames,
    plot_kernels,
    plot_readout,
    plot_response,
    plot_scores,
)
from .maps import plot_flow, plot_trust
from .page import comparison_section, options_section, restoration_section, table_section, write_page, write_report

__all__ = [
    "comparison_section",
    "coverage",
    "options_section",
    "plot_convergence",
    "plot_coverage",
    "plot_flow",
    "plot_frames",
    "plot_kernels",
    "plot_readout",
    "plot_response",
    "plot_scores",
    "plot_trust",
    "restoration_section",
    "shares",
    "table_section",
    "write_page",
    "write_report",
]
