"""The first view: all runs, their curves together, and the form for a new one."""

from typing import Any

from dash import ALL, Dash, Input, Output, State, dcc, html, no_update

from speedrun.core.errors import SpeedrunError
from speedrun.run.reading import RunReader
from speedrun.run.settings import ALGOS
from speedrun.show.curves import facts, score_figure
from speedrun.show.page import form
from speedrun.show.page.parts import axis_choice, badge, link_to, redraw
from speedrun.show.page.shelf import Shelf
from speedrun.show.series import Axis

_SPARE = (
    "Environment",
    "Learner",
    "Steps",
    "Time",
)  # the columns that a narrow screen goes without
_MOST_CURVES = 8


def layout() -> list[Any]:
    def field(label: str, control: Any, kind: str = "") -> Any:
        return html.Div([html.Label(label, htmlFor=control.id), control], className=kind)

    target = dcc.Dropdown(form.targets(), "cartpole", id="target", clearable=False)
    algo = dcc.Dropdown(ALGOS, id="algo", placeholder="the recipe's")
    fields = [field("Recipe or environment", target, "double"), field("Learner", algo)]
    for key, (label, example) in form.FIELDS.items():
        fields.append(
            field(label, dcc.Input(id=_id(key), type="text", placeholder=f"as in {example}"))
        )
    more = dcc.Textarea("", id="more", placeholder="KEY=VALUE, one on each line", rows=2)
    chosen = dcc.Dropdown([], id="chosen", multi=True, placeholder="Choose runs to overlay")
    return [
        html.H1("Runs"),
        html.Section(id="runs", className="card"),
        html.H2("Curves"),
        html.Div(
            [html.Div(chosen, className="grow"), axis_choice("overlay-axis")], className="bar"
        ),
        html.Div(id="overlay", className="grid"),
        dcc.Store("overlay-drawn"),
        dcc.Store("listed"),
        dcc.Interval(id="home-tick", interval=1000),
        html.H2("New run"),
        html.Section(
            [
                html.Div([*fields, field("Other settings", more, "double")], className="form"),
                html.P("An empty field keeps the recipe's value.", className="note"),
                html.Button("Start training", id="create", className="action main"),
                html.P(id="refusal", className="problem", role="alert"),
            ],
            className="card",
        ),
    ]


def wire(app: Dash, shelf: Shelf) -> None:
    tick = Input("home-tick", "n_intervals")

    @app.callback(
        Output("runs", "children"),
        Output("chosen", "options"),
        Output("listed", "data"),
        tick,
        State("chosen", "options"),
        State("listed", "data"),
    )
    def list_runs(_: int, names: list[str], listed: str | None) -> Any:
        with shelf.lock:
            runs = [run.update() for run in shelf.runs().values()]
            now = str([(run.name, run.state, run.metrics.version) for run in runs])
            options = no_update if names == [run.name for run in runs] else [x.name for x in runs]
            return no_update if now == listed else _table(runs), options, now

    @app.callback(
        Output("overlay", "children"),
        Output({"figure": "overlay", "number": ALL}, "figure"),
        Output("overlay-drawn", "data"),
        tick,
        Input("chosen", "value"),
        Input("overlay-axis", "value"),
        State("overlay-drawn", "data"),
        State({"figure": "overlay", "number": ALL}, "id"),
        running=[(Output("home-tick", "disabled"), True, False)],  # a new tick would discard it
    )
    def overlay(_: int, chosen: list[str] | None, axis: Axis, drawn: Any, graphs: list[Any]) -> Any:
        with shelf.lock:
            runs = [run.update() for run in shelf.runs().values()]
            runs = [run for run in runs if run.name in chosen] if chosen else _newest_alike(runs)
            title = "Score" if chosen or not runs else f"Score in {facts(runs[0])['Environment']}"
            version = [axis, title, *(f"{run.name} {run.metrics.version}" for run in runs)]
            figures = lambda: {title: score_figure(runs, axis)} if runs else {}  # noqa: E731
            return redraw(version, drawn, len(graphs), figures, "overlay")

    @app.callback(
        Output("refusal", "children"),
        Output("address", "href", allow_duplicate=True),
        Input("create", "n_clicks"),
        *(State(name, "value") for name in ("target", "algo", "more", *map(_id, form.FIELDS))),
        prevent_initial_call=True,
        running=[(Output("create", "disabled"), True, False)],
    )
    def create(clicks: int | None, target: str, algo: str | None, more: str, *texts: str) -> Any:
        if not clicks:
            return no_update
        try:
            fields = dict(zip(form.FIELDS, texts, strict=True))
            return "", link_to(shelf.create(form.train_words(target, algo, fields, more or "")))
        except SpeedrunError as error:
            return str(error), no_update


def _id(key: str) -> str:
    return key.rpartition(".")[2]


def _newest_alike(runs: list[RunReader]) -> list[RunReader]:
    """The newest runs in the environment of the newest one, since others would not compare."""
    runs = sorted((x for x in runs if x.steps), key=lambda run: -run.started)
    place = runs and facts(runs[0])["Environment"]
    return [run for run in runs if facts(run)["Environment"] == place][:_MOST_CURVES][::-1]


def _table(runs: list[RunReader]) -> Any:
    if not runs:
        return html.P("There are no runs here yet. Start one below.", className="note")

    def cells(tag: Any, texts: dict[str, str]) -> list[Any]:
        return [tag(x, className="spare" * (name in _SPARE)) for name, x in texts.items()]

    head = [html.Th("Run"), html.Th("State"), *cells(html.Th, {x: x for x in facts(runs[0])})]
    rows = [
        [
            html.Td(dcc.Link(run.name, link_to(run.name))),
            html.Td(badge(run)),
            *cells(html.Td, facts(run)),
        ]
        for run in runs
    ]
    return html.Table([html.Thead(html.Tr(head)), html.Tbody([html.Tr(row) for row in rows])])
