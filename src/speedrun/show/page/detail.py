"""The view of one run."""

import contextlib
from typing import Any

import tomli_w
from dash import ALL, Dash, Input, Output, State, ctx, dcc, html, no_update

from speedrun.core.errors import SpeedrunError
from speedrun.show.charts import Figures
from speedrun.show.curves import facts, run_figures
from speedrun.show.page.parts import axis_choice, badge, cards, redraw
from speedrun.show.page.shelf import Shelf
from speedrun.show.places import WATCHED_STEPS, play_figures
from speedrun.show.pyramid import room_figures
from speedrun.show.series import Axis


def layout(name: str) -> list[Any]:
    def button(label: str, kind: str = "") -> Any:
        return html.Button(label, id=label.lower(), className=f"action {kind}")

    total = dcc.Input(id="total", type="text", placeholder="new total of steps")
    controls = [button("Watch", "main"), button("Test"), button("Stop"), button("Resume")]
    return [
        html.H1([name, " ", html.Span(id="state")]),
        html.Dl(id="facts", className="facts"),
        html.Div(
            [*controls, html.Div(total, className="total"), button("Delete", "danger")],
            className="bar",
        ),
        html.P(id="problem", className="problem", role="alert"),
        html.P(id="answer", className="problem", role="alert"),
        html.P(id="tested", role="status"),
        html.P(id="watching", className="note", role="status"),
        html.Div(id="play"),
        html.Div([html.H2("Learning", className="grow"), axis_choice("axis")], className="bar"),
        html.Div(id="figures", className="grid"),
        html.Details([html.Summary("Settings"), html.Pre(id="settings")]),
        dcc.ConfirmDialog("sure", f"Delete {name}, with its agents? This cannot be undone."),
        dcc.Store("name", data=name),
        dcc.Store("drawn"),
        dcc.Interval(id="tick", interval=1000),
    ]


def wire(app: Dash, shelf: Shelf) -> None:
    tick, name = Input("tick", "n_intervals"), State("name", "data")

    @app.callback(
        *(Output(part, "children") for part in ("state", "facts", "problem", "settings")),
        *(Output(part, "disabled") for part in ("stop", "resume", "delete")),
        tick,
        name,
    )
    def describe(_: int, name: str) -> Any:
        with shelf.lock, contextlib.suppress(SpeedrunError):
            run = shelf.get(name)
            cells = [html.Div([html.Dt(key), html.Dd(text)]) for key, text in facts(run).items()]
            running, problem = run.state == "running", shelf.failure(run) or run.problem
            texts = badge(run), cells, problem * (not running), tomli_w.dumps(run.config)
            return *texts, not running, running, running
        return "", [], "There is no such run here.", "", True, True, True

    @app.callback(
        Output("figures", "children"),
        Output({"figure": "run", "number": ALL}, "figure"),
        Output("drawn", "data"),
        tick,
        Input("axis", "value"),
        name,
        State("drawn", "data"),
        State({"figure": "run", "number": ALL}, "id"),
        running=[(Output("tick", "disabled"), True, False)],  # a new tick would discard the result
    )
    def draw(_: int, axis: Axis, name: str, drawn: Any, graphs: list[Any]) -> Any:
        def figures() -> Figures:
            health = run_figures(run, axis)
            return {"Score": health.pop("Score")} | room_figures(run) | health

        with shelf.lock, contextlib.suppress(SpeedrunError):
            run = shelf.get(name)
            version = [axis, run.state, run.metrics.version]
            return redraw(version, drawn, len(graphs), figures, "run")
        return [], [no_update] * len(graphs), None

    @app.callback(
        Output("answer", "children"),
        Output("sure", "displayed"),
        Output("address", "href", allow_duplicate=True),
        *(Input(part, "n_clicks") for part in ("stop", "resume", "delete")),
        Input("sure", "submit_n_clicks"),
        name,
        State("total", "value"),
        prevent_initial_call=True,
    )
    def control(*values: Any) -> Any:
        *_, name, total = values
        pressed = ctx.triggered_id if ctx.triggered[0]["value"] else None
        try:
            if pressed == "stop":
                shelf.stop(name)
            elif pressed == "resume":
                shelf.resume(name, (total or "").strip())
            elif pressed == "sure":
                shelf.delete(name)
        except (SpeedrunError, OSError) as error:
            return str(error), False, no_update
        return "", pressed == "delete", "/" if pressed == "sure" else no_update

    @app.callback(
        Output("tested", "children"),
        Input("test", "n_clicks"),
        name,
        prevent_initial_call=True,
        running=[
            (Output("test", "disabled"), True, False),
            (Output("test", "children"), "Testing…", "Test"),
        ],
    )
    def test(_: int, name: str) -> Any:
        try:
            return shelf.test(name)
        except SpeedrunError as error:
            return html.Span(str(error), className="problem")

    @app.callback(
        Output("play", "children"),
        Input("watch", "n_clicks"),
        name,
        prevent_initial_call=True,
        running=[
            (Output("watch", "disabled"), True, False),
            (Output("watching", "children"), "The best agent is playing an episode…", ""),
        ],
    )
    def watch(_: int, name: str) -> Any:
        try:
            text, film, played = shelf.watch(name)
        except SpeedrunError as error:
            return html.P(str(error), className="problem")
        cut = f", in its first {WATCHED_STEPS:,} steps" * (
            len(played["decisions"]) == WATCHED_STEPS
        )
        return [
            html.H2("Play"),
            html.P(f"{text}{cut}.", className="note"),
            html.Video(src=f"/films/{film}", controls=True, autoPlay=True, muted=True, loop=True),
            html.Div(cards(play_figures(played), "play"), className="grid"),
        ]
