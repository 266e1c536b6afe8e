"""A result, filled into the templates. Jinja escapes all of the user's text."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

import sparseclust
from sparseclust.diffusion.summary import DRIVERS, STRUCTURES
from sparseclust.io.account import counted, percent
from sparseclust.plot.layout import place_nodes
from sparseclust.plot.style import PALETTE, colors_of
from sparseclust.report.explorer import choose_nodes, find_outliers, pack
from sparseclust.report.figures import draw_figures
from sparseclust.report.outline import Outline

_MAX_CLUSTERS = 60
_MAX_COLUMNS = 100
_MAX_OUTLIERS = 20
_FIRM = 0.8
# Only the page's own style and script apply, and nothing can be fetched or sent.
_POLICY = (
    "default-src 'none'; img-src data:; style-src {style}; script-src {script}; base-uri 'none'; "
    "form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)


def render_page(result: Any) -> str:
    """Make the whole report."""
    guesses, outline, nodes = result.guesses(), Outline.of(result), choose_nodes(result)
    places, outliers = place_nodes(result, nodes), find_outliers(result)
    is_firm = result.model.confidence >= _FIRM
    is_firm[outliers] = False
    style, script = (
        _source("page.css") + _color_classes(),
        _source("map.js") + _source("explorer.js"),
    )
    return _render(
        "page.html",
        result,
        style=Markup(style),
        script=Markup(script),
        policy=Markup(_POLICY.format(style=_digest(style), script=_digest(script))),
        data=pack(result, outline, nodes, places),
        n_mapped=len(nodes),
        outline=outline,
        branches={branch.number: branch for branch in outline.branches[outline.level]},
        n_outliers=len(outliers),
        outliers=_list_nodes(result, outliers[:_MAX_OUTLIERS]),
        figures=draw_figures(result, nodes, places),
        guesses=guesses[:_MAX_COLUMNS],
        n_more_columns=len(guesses[_MAX_COLUMNS:]),
        firm_share=float(is_firm.mean()),
        firm=_FIRM,
        inside_share=_inside_share(result),
        classes=_main_classes(result),
        estimator=result.estimator,
        version=sparseclust.__version__,
    )


def render_brief(result: Any) -> str:
    """Make the short form: the verdict and the table of clusters."""
    return _render("brief.html", result)


def _render(template: str, result: Any, **content: Any) -> str:
    remarks = result.account.remarks()
    for path in result.inputs:  # a page that is passed on should not show the author's folders
        remarks = [_without_folders(remark, path.name) for remark in remarks]
    return (
        _environment()
        .get_template(template)
        .render(
            result=result,
            clusters=_largest(result),
            verdict=_verdict(result),
            remarks=remarks,
            **content,
        )
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("sparseclust.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "color": lambda number: str(colors_of(number)),
        "counted": counted,
        "percent": percent,
        "tint": lambda number: f"c{number % len(PALETTE)}",
        "grouped": lambda count: f"{count:,}",
    }
    return environment


def _source(name: str) -> str:
    return files("sparseclust.report").joinpath("templates", name).read_text("utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _color_classes() -> str:
    """Give each colour a class, since the policy allows no style attribute."""
    return "".join(f".c{place} {{ --color: {color}; }}\n" for place, color in enumerate(PALETTE))


def _largest(result: Any) -> list[Any]:
    return sorted(result.clusters, key=lambda cluster: -cluster.size)[:_MAX_CLUSTERS]


def _list_nodes(result: Any, nodes: np.ndarray) -> list[tuple[str, int, str]]:
    """Give the name of each node, and the number and name of its cluster."""
    rows = result.table.iloc[nodes]
    return list(zip(result.nodes.names(nodes), rows["cluster"], rows["name"], strict=True))


def _without_folders(remark: str, name: str) -> str:
    before, found, after = remark.partition(name)
    return found + after if found and before.endswith(("/", "\\")) else remark


def _verdict(result: Any) -> str:
    """Say in a few plain sentences what was found, and how far to trust it."""
    estimator, sizes = result.estimator, [cluster.size for cluster in result.clusters]
    found = f"The {sum(sizes):,} nodes fall into {len(sizes):,} clusters"
    span = f"{min(sizes):,} to {max(sizes):,} nodes" if np.ptp(sizes) else "equal size"
    sentences = [f"{found}, of {span}."]
    if len(sizes) == 1:
        sentences = ["All nodes are in one cluster."]
    sentences.append(STRUCTURES.get(getattr(estimator, "structure_", ""), ""))
    if len(sizes) > 1 and result.nodes.features is not None and result.nodes.basis != "features":
        sentences += [f"{DRIVERS[estimator.driver_]}."] if hasattr(estimator, "driver_") else []
    return " ".join(filter(None, sentences))


def _inside_share(result: Any) -> float | None:
    degrees = np.bincount(result.explanation.codes, np.diff(result.adjacency.indptr))
    shares = [cluster.inside or 0 for cluster in result.clusters]
    return float(degrees @ shares / degrees.sum()) if degrees.any() else None


def _main_classes(result: Any) -> dict[int, tuple[str, float]]:
    """Find each cluster's most common true class, with its share."""
    if result.truth is None:
        return {}
    labels, codes = result.table["cluster"].to_numpy(), result.truth.codes
    found: dict[int, tuple[str, float]] = {}
    for number in (cluster.number for cluster in _largest(result)):
        if (counts := np.bincount(codes[(labels == number) & (codes >= 0)])).any():
            found[number] = result.truth.categories[counts.argmax()], counts.max() / counts.sum()
    return found
