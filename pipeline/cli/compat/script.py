"""What the compat commands share: parse a script's flags, and run the equivalent `build`."""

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

# Takes the script's flags, and the `build` flags that the user added. Returns arguments for
# `build`. The user's flags are put after those, so the user's win.
Translate = Callable[[argparse.Namespace, "Request"], list[str]]

ALLOW_REJECTS = ("--max-rejects", "100%")
# The scripts never looked at the other files of a corpus.
ALLOW_UNUSED_FILES = ("--allow-unused", "*")


class Parser(argparse.ArgumentParser):
    """Parses a script's flags with argparse, as the scripts did, so abbreviations still work."""

    def __init__(self, name: str, description: str) -> None:
        epilog = "Flags of `soundshard build`, such as --workers, may follow."
        super().__init__(f"soundshard compat {name}", description=description, epilog=epilog)
        self.name = name

    def error(self, message: str) -> NoReturn:
        click.get_current_context().fail(f"{message[0].upper()}{message[1:]}.")


class Script(click.Command):
    """A command that replaces one script. It prints the equivalent `build` command and runs it."""

    def __init__(self, parser: Parser, translate: Translate) -> None:
        super().__init__(parser.name, help=parser.description)
        self._parser, self._translate = parser, translate

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.params["flags"], ctx.params["added"] = self._parser.parse_known_args(args)
        return []

    def invoke(self, ctx: click.Context) -> None:
        from soundshard import storage

        flags, added = ctx.params["flags"], ctx.params["added"]
        user_request = self._read_added(ctx, added)
        with storage.for_build(user_request.storage_settings(), user_request.encoding):
            arguments = [*self._translate(flags, user_request), *added]
        say(user_request, shlex.join(["soundshard", "build", *arguments]))
        with build.command.make_context("build", arguments, ctx.find_root()) as context:
            build.command.invoke(context)

    def _read_added(self, ctx: click.Context, added: list[str]) -> "Request":
        """Parse the `build` flags that the user added, with placeholders for SOURCE and OUT."""
        known = [name for parameter in build.command.params for name in parameter.opts]
        for name in (word.partition("=")[0] for word in added if word.startswith("--")):
            if name not in known:
                beam_action(ctx, name, [*self._parser._option_string_actions, *known])
        given = build.command.make_context(self.name, ["-", "-o", "-", *added], ctx.parent).params
        if given["sources"][1:]:
            ctx.fail(f"No flag takes {shlex.join(given['sources'][1:])}.")
        del given["as_json"]
        return to_request(**given)


def say(user_request: "Request", text: str) -> None:
    Console(user_request.quiet).say(text)


def set_flags(*overrides: str) -> list[str]:
    return [word for override in overrides for word in ("--set", override)]


def order_flags(user_request: "Request", *default: str) -> tuple[str, ...]:
    """The flags for the order of records, unless the user has chosen one."""
    return default if user_request.seed is None and user_request.shuffle else ()


def sharding_flags(user_request: "Request", flag: str, number: int) -> tuple[str, ...]:
    """The flag for the number of shards, unless the user has chosen one."""
    return () if user_request.num_shards or user_request.records_per_shard else (flag, str(number))


def positive(text: str) -> int:
    """An argparse type for a whole number of 1 or more."""
    if not text.strip().isdecimal() or not int(text):
        raise argparse.ArgumentTypeError("must be a whole number, 1 or more")
    return int(text)
