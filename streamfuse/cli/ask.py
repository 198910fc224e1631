"""The commands that ask a running daemon: `sources` and `explain`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from streamfuse.cli.shared import ConfigOption, load_settings
from streamfuse.errors import UserError, quoted

TIMEOUT_SECONDS = 15

UrlOption = Annotated[
    str | None,
    typer.Option(metavar="URL", help="The daemon's HTTP address. By default, where the settings put it."),
]
AttributeOption = Annotated[str | None, typer.Option(metavar="NAME", help="Only this attribute.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def sources(
    attribute: AttributeOption = None,
    limit: Annotated[int, typer.Option(min=1, help="Show this many: those with most reports.")] = 50,
    url: UrlOption = None,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Show how a running daemon rates its sources."""
    from streamfuse.cli import terminal
    from streamfuse.daemon.http import tables

    answer = _ask(url, config, "/api/sources", attribute=attribute, limit=limit)
    if json:
        return terminal.print_json(answer)
    terminal.show(*map(terminal.table, tables.sources(answer)))
    if not answer["ratings"]:
        print(f"No source has reported {quoted(attribute) + ' ' if attribute else ''}yet.")
    elif answer["total"] > len(answer["ratings"]):
        print(
            f"These are {len(answer['ratings']):,} of {answer['total']:,}: --limit shows more.",
            file=sys.stderr,
        )


def explain(
    entity: Annotated[str, typer.Argument(metavar="ENTITY", help="Its name, as reports spell it.")],
    attribute: AttributeOption = None,
    url: UrlOption = None,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Show why a running daemon gave an entity its value."""
    from streamfuse.cli import terminal
    from streamfuse.daemon.http import tables

    windows = _ask(url, config, "/api/explain", entity=entity, attribute=attribute)
    if json:
        return terminal.print_json(windows)
    for window in windows:
        verdict = terminal.fields(tables.name(window["fused"]), tables.verdict(window["fused"]))
        terminal.show(verdict, terminal.table(tables.accounts(window)), terminal.table(tables.window(window)))


def _ask(url: str | None, config: Path | None, path: str, **query: str | int | None) -> Any:
    from http.client import HTTPException
    from urllib.error import HTTPError
    from urllib.parse import urlencode
    from urllib.request import ProxyHandler, build_opener

    import orjson

    url = url or load_settings(config).http.url()
    url = (url if "://" in url else f"http://{url}").rstrip("/")
    given = urlencode({name: value for name, value in query.items() if value is not None}, errors="replace")
    direct = build_opener(ProxyHandler({}))  # $http_proxy must not see entities
    try:
        with direct.open(f"{url}{path}?{given}", timeout=TIMEOUT_SECONDS) as response:
            return orjson.loads(response.read())
    except HTTPError as error:
        plain = error.headers.get_content_type() == "text/plain"
        raise UserError(
            f"{url}: {error.read(2000).decode(errors='replace').strip() if plain else error}"
        ) from None
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "reason", error)
        raise UserError(f"no daemon answers at {url} ({cause}): start one, or give its --url") from None
