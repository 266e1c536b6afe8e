"""Options that several commands share, and the types of their values."""

import ast
import re
from collections.abc import Callable
from typing import Any

import click

Command = Callable[..., Any]


def _all_of(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def pairs(convert: Callable[[str], Any]) -> Callable[..., dict[str, Any]]:
    """Make a callback that reads repeated NAME=VALUE options."""

    def read(_context: Any, option: click.Option, given: tuple[str, ...]) -> dict[str, Any]:
        found = {}
        for text in given:
            name, _, value = text.rpartition("=")
            try:
                if not name:
                    raise ValueError(text)
                found[name] = convert(value)
            except ValueError:
                raise click.BadParameter(f"expected {option.metavar}, got {text!r}.") from None
        return found

    return read


def cluster_names(_context: Any, option: click.Option, given: tuple[str, ...]) -> dict[int, str]:
    """Read repeated NUMBER=NAME options."""
    names = {}
    for text in given:
        number, _, name = text.partition("=")
        if not (number.strip().isdecimal() and name.strip()):
            raise click.BadParameter(f"expected {option.metavar}, got {text!r}.")
        names[int(number)] = name.strip()
    return names


def splits(_context: Any, option: click.Option, given: tuple[str, ...]) -> list[tuple[int, Any]]:
    """Read repeated NUMBER or NUMBER=PARTS options."""
    found = []
    for text in given:
        if not (match := re.fullmatch(r"(\d+)(?:=(\d+))?", text)):
            raise click.BadParameter(f"expected {option.metavar}, got {text!r}.")
        found.append((int(match[1]), match[2] and int(match[2])))
    return found


def literal(text: str) -> Any:
    """Read a number, a tuple, None or a truth value; anything else stays text."""
    try:
        return ast.literal_eval(text.capitalize() if text in ("none", "true", "false") else text)
    except ValueError, SyntaxError:
        return text


def cluster_count(_context: Any, _option: Any, text: str | None) -> int | str | None:
    """Read a whole number, or "auto"."""
    if text is None or text == "auto":
        return text
    if not text.isdecimal():
        raise click.BadParameter(f"expected a whole number or 'auto', got {text!r}.")
    return int(text)


inputs = _all_of(
    click.argument("edges", required=False),
    click.option(
        "--nodes",
        metavar="FILE",
        multiple=True,
        help="A table with a row for each node; repeatable.",
    ),
    click.option("--features", metavar="FILE", help="A matrix, a second table, or lists in JSON."),
)
reading = _all_of(
    click.option("--id-column", metavar="COLUMN", help="The node ids."),
    click.option("--source", metavar="COLUMN", help="One end of each edge."),
    click.option("--target", metavar="COLUMN", help="The other end."),
    click.option("--weight", metavar="COLUMN", help="The edge weights."),
    click.option(
        "--weighted/--unweighted",
        default=None,
        help="Trust weights that look like distances, or ignore all.",
    ),
    click.option("--header/--no-header", default=None, help="Whether the edges have a header."),
    click.option(
        "--bipartite/--no-bipartite", default=None, help="Whether the ends are of two kinds."
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--dates", type=click.Choice(["day-first", "month-first"])),
    click.option("--encoding", metavar="NAME", help="In place of the guess, such as cp1250."),
)
sample = _all_of(
    click.option("--sample", metavar="COLUMN", help="Allow no edges between its values."),
    click.option("--batch", metavar="COLUMN", help="Take out an offset for each of its values."),
    click.option("--no-batch", is_flag=True, help="Take out none, even if samples are known."),
    click.option("--layer", metavar="KEY", help="Of an h5ad file, in place of X."),
    click.option("--use-rep", metavar="KEY", help="Of an h5ad file's obsm, such as X_pca."),
    click.option("--key-added", metavar="KEY", help="The result's name in an h5ad output."),
)
output = click.option(
    "-o",
    "--output",
    "tables",
    metavar="FILE",
    multiple=True,
    help="Write the table: CSV, Parquet, Excel, h5ad, or -; from `cluster` also GEXF or GraphML. "
    "Repeatable.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
quiet = click.option("-q", "--quiet", is_flag=True, help="Show no progress.")


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Keep the options that were set, under the names that `sparseclust.cluster` has for them."""
    if options.pop("no_batch", False):
        if options["batch"] is not None:
            raise click.UsageError("--batch and --no-batch contradict each other.")
        options["batch"] = False
    is_weighted = options.pop("weighted")
    if is_weighted is False and options["weight"] is not None:
        raise click.UsageError("--weight and --unweighted contradict each other.")
    if options["weight"] is None:
        options["weight"] = is_weighted
    return {name: value for name, value in options.items() if value is not None}
