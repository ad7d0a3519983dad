"""The page's server, on the loopback address alone."""

import contextlib
import logging
import socket
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

import flask
from dash import Dash, Input, Output, dcc, html
from werkzeug.serving import BaseWSGIServer, make_server

from speedrun.core.errors import UserError
from speedrun.show.page import detail, home
from speedrun.show.page.guard import guard
from speedrun.show.page.shelf import Shelf

_HOST = "127.0.0.1"
# Dash serves it, but by itself would ask for it only once the first figures have arrived.
_PLOTLY = "/_dash-component-suites/plotly/package_data/plotly.min.js"


@contextlib.contextmanager
def open_page(root: Path, port: int) -> Iterator[tuple[BaseWSGIServer, str]]:
    """A server that is ready to serve, and its address with the token. Port 0 is any free one."""
    try:
        listener = socket.create_server((_HOST, port))
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on port {port}: {error}. Choose another --port.") from None
    logging.getLogger("werkzeug").setLevel(logging.WARNING)  # its log of requests has the token
    with listener, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as films:
        site, port = flask.Flask(__name__, static_folder=None), listener.getsockname()[1]
        token, shelf = guard(site, port), Shelf(root, Path(films))
        _build(site, shelf)
        server = make_server(_HOST, port, site, threaded=True, fd=listener.fileno())
        try:
            yield server, f"http://{_HOST}:{port}/?token={token}"
        finally:
            server.server_close()
            shelf.close()


def _build(site: flask.Flask, shelf: Shelf) -> None:
    app = Dash(
        __name__,
        server=site,  # type: ignore[arg-type]
        assets_folder=str(Path(__file__).with_name("assets")),
        external_scripts=[{"src": _PLOTLY, "defer": "defer"}],
        title="speedrun",
        update_title="",
        suppress_callback_exceptions=True,  # each view has its own parts
    )
    header = html.Header([dcc.Link("speedrun", "/"), html.Span(shelf.root.name)])
    app.layout = html.Div(
        [dcc.Location("address", refresh="callback-nav"), header, html.Main(id="view")]
    )
    home.wire(app, shelf)
    detail.wire(app, shelf)

    @app.callback(Output("view", "children"), Input("address", "search"))
    def choose_view(search: str | None) -> Any:
        names = parse_qs((search or "").lstrip("?")).get("name")
        return detail.layout(names[0]) if names else home.layout()

    @site.before_request
    def read_ahead() -> None:
        """While the browser loads its scripts."""
        if flask.request.path in ("/", "/run"):
            name = flask.request.args.get("name")
            threading.Thread(target=shelf.read, args=(name,), daemon=True).start()

    @site.get("/films/<name>")
    def film(name: str) -> flask.Response:
        return flask.send_from_directory(shelf.films, name)
