"""A command that takes a script's flags, and runs the `build` command that they amount to."""

import argparse
import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

import click

from soundshard.pipeline.cli import build
from soundshard.pipeline.cli.arguments import to_request
from soundshard.pipeline.cli.beam_flags import beam_action
from soundshard.pipeline.console import Console

if TYPE_CHECKING:
    from soundshard.pipeline.request import Request

# Is given the script's flags and what the user added of build's. Returns arguments for build,
# which the user's then follow, so that theirs win.
Translate = Callable[[argparse.Namespace, "Request"], list[str]]

CARRY_ON = ("--max-rejects", "100%")
OTHER_FILES = ("--allow-unused", "*")  # the scripts never looked at the other files of a corpus


class Parser(argparse.ArgumentParser):
    """The scripts used argparse, so their users' commands may rely on its abbreviations."""

    def __init__(self, name: str, description: str) -> None:
        epilog = "Flags of `soundshard build`, such as --workers, may follow."
        super().__init__(f"soundshard compat {name}", description=description, epilog=epilog)
        self.name = name

    def error(self, message: str) -> NoReturn:
        click.get_current_context().fail(f"{message[0].upper()}{message[1:]}.")


class Script(click.Command):
    def __init__(self, parser: Parser, translate: Translate) -> None:
        super().__init__(parser.name, help=parser.description)
        self._parser, self._translate = parser, translate

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.params["flags"], ctx.params["added"] = self._parser.parse_known_args(args)
        return []

    def invoke(self, ctx: click.Context) -> None:
        from soundshard import storage

        flags, added = ctx.params["flags"], ctx.params["added"]
        asked = self._read_added(ctx, added)
        with storage.for_build(asked.storage_settings(), asked.encoding):
            arguments = [*self._translate(flags, asked), *added]
        say(asked, shlex.join(["soundshard", "build", *arguments]))
        with build.command.make_context("build", arguments, ctx.find_root()) as context:
            build.command.invoke(context)

    def _read_added(self, ctx: click.Context, added: list[str]) -> "Request":
        known = [name for parameter in build.command.params for name in parameter.opts]
        for name in (word.partition("=")[0] for word in added if word.startswith("--")):
            if name not in known:
                beam_action(ctx, name, [*self._parser._option_string_actions, *known])
        given = build.command.make_context(self.name, ["-", "-o", "-", *added], ctx.parent).params
        if given["sources"][1:]:
            ctx.fail(f"No flag takes {shlex.join(given['sources'][1:])}.")
        del given["as_json"]
        return to_request(**given)


def say(asked: "Request", text: str) -> None:
    Console(asked.quiet).say(text)


def settings(*overrides: str) -> list[str]:
    return [word for override in overrides for word in ("--set", override)]


def order(asked: "Request", *default: str) -> tuple[str, ...]:
    """The flags for the order of records, unless the user has chosen one."""
    return default if asked.seed is None and asked.shuffle else ()


def sharding(asked: "Request", flag: str, number: int) -> tuple[str, ...]:
    """The flag for the number of shards, unless the user has chosen one."""
    return () if asked.num_shards or asked.records_per_shard else (flag, str(number))


def positive(text: str) -> int:
    if not text.strip().isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("must be a whole number, 1 or more")
    return int(text)
