"""The examples of the manual run, its links lead somewhere, and it lists the whole interface."""

import re
from pathlib import Path

import pytest

import sparseclust

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))],
    ids=lambda p: p.name,
)
def test_examples_run(page, tmp_path, monkeypatch):
    from sparseclust.datasets.shop import make_shop

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    for name, table in zip(("edges.csv", "nodes.csv"), make_shop(), strict=True):
        table.to_csv(name, index=False)
    namespace = {}
    for example in EXAMPLE.findall(page.read_text("utf-8")):
        exec(compile(example, page.name, "exec"), namespace)
    assert len(namespace) > 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_api_page_names_everything_public():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    parts = (sparseclust.datasets, sparseclust.linalg, sparseclust.metrics, sparseclust.plot)
    names = [name for module in (sparseclust, *parts) for name in module.__all__]
    assert [name for name in names if not re.search(rf"[`.]{name}[`(.]", page)] == []
