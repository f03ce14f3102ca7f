"""The `soundshard` command. Each subcommand is a module here that imports its work late."""

import gc
import importlib
import os
import signal
import sys
from collections.abc import Sequence

import click

from soundshard.core.errors import SoundshardError, closest, one_line, printable, quoted
from soundshard.pipeline import beam_import

_COMMANDS = ("build", "plan", "verify", "inspect", "report", "diff", "export", "recipes", "compat")
_INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in _COMMANDS:
            ctx.fail(f"There is no command {quoted(cmd_name)}.{closest(cmd_name, _COMMANDS)}")
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="soundshard")
def soundshard() -> None:
    """Turn an audio corpus into shuffled, sharded TFRecords."""


def script() -> None:
    """`main`, in a process that runs nothing else."""
    # Threads would only cost start-up time: the work is spread over processes.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    beam_import.claim_process()
    gc.set_threshold(50_000)  # reading a corpus makes many small objects, and few cycles
    # A scheduler's SIGTERM should leave things as tidy as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    main()


def main(arguments: Sequence[str] | None = None) -> None:
    """Returns on success, and otherwise exits: with 1 if the run failed, 2 for wrong usage."""
    try:
        status = soundshard.main(arguments, "soundshard", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except click.Abort as error:
        status = _fail(
            "Interrupted. Run the same command to carry on.", error.__cause__, _INTERRUPTED
        )
    except SoundshardError as error:
        status = _fail(str(error), error, error.exit_status)
    except OSError as error:
        place = one_line(str(error.filename or "Error"))
        status = _fail(f"{place}: {error.strerror or error}.", error, 1)
    if status:
        sys.exit(status)


def _fail(message: str, error: BaseException | None, status: int) -> int:
    for line in (message, *getattr(error, "__notes__", ())):
        click.echo(printable(line), err=True)
    return status
