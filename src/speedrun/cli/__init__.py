"""The `speedrun` command. It only parses and prints; heavy imports wait until a command runs."""

import sys
from collections.abc import Callable

import typer

from speedrun.cli import agents, training, views
from speedrun.core import garbage
from speedrun.core.errors import SpeedrunError, UserError

app = typer.Typer(
    help="Train reinforcement-learning agents in minutes on an ordinary CPU.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "train": training.train,
    "resume": training.resume,
    "eval": agents.evaluate,
    "watch": agents.watch,
    "export": agents.export,
    "recipes": training.recipes,
    "ui": views.ui,
    "report": views.report,
    "compare": views.compare,
    "tune": training.tune,
}
for name, command in _COMMANDS.items():
    app.command(name)(command)


def main() -> None:
    garbage.owns_process = True
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="speedrun", standalone_mode=False))
    except SpeedrunError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except typer.TyperException as error:
        print(f"error: {error.format_message()}", file=sys.stderr)
        sys.exit(UserError.exit_status)
    except KeyboardInterrupt, typer.Abort:
        sys.exit(130)
