"""The HTML report, and its short form for notebooks."""

from sparseclust.extras import needs_extra

with needs_extra("The report"):
    from sparseclust.report.page import render_brief, render_page

__all__ = ["render_brief", "render_page"]
