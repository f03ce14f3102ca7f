"""Tell Beam's flags from ours. Beam would ignore a misspelt one; here it is an error."""

import argparse
from typing import Any

import click

from soundshard.core.errors import closest, quoted
from soundshard.pipeline import beam_import


class WithBeamFlags(click.Command):
    """Passes its callback `beam_flags`, each in the form `--name=value` or `--name`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ours, beam_flags = self._separate(ctx, args)
        if beam_flags:
            try:
                _beam_parser().parse_args(beam_flags)
            except argparse.ArgumentError as error:
                ctx.fail(f"{error}.")
        rest = super().parse_args(ctx, ours)
        ctx.params["beam_flags"] = tuple(beam_flags)
        return rest

    def _separate(self, ctx: click.Context, args: list[str]) -> tuple[list[str], list[str]]:
        """Our own arguments, and Beam's flags."""
        options = [param for param in self.get_params(ctx) if isinstance(param, click.Option)]
        takes_value = {name: not option.is_flag for option in options for name in option.opts}
        ours, beam_flags = [], []
        words = iter(args)
        for word in words:
            name, equals, _ = word.partition("=")
            if word == "--":
                ours += [word, *words]
            elif word.startswith("--") and name not in takes_value:
                action = beam_action(ctx, name, list(takes_value))
                value_follows = action.nargs != 0 and not equals
                value = next(words, None) if value_follows else None
                beam_flags.append(word if value is None else f"{word}={value}")
            else:
                value = next(words, None) if takes_value.get(word) else None
                ours += [word] if value is None else [word, value]
        return ours, beam_flags


def beam_action(ctx: click.Context, name: str, ours: list[str]) -> argparse.Action:
    """Beam's definition of a flag. If it has none, fail and suggest the closest known flag."""
    actions = _beam_parser()._option_string_actions
    if name not in actions:
        ctx.fail(f"There is no flag {quoted(name)}.{closest(name, [*ours, *actions])}")
    return actions[name]


def _beam_parser() -> argparse.ArgumentParser:
    with beam_import.quietly():
        from apache_beam.options import pipeline_options

    parser: Any = pipeline_options._BeamArgumentParser(
        add_help=False, allow_abbrev=False, exit_on_error=False, conflict_handler="resolve"
    )
    for group in pipeline_options.PipelineOptions.__subclasses__():
        group._add_argparse_args(parser)
    # Beam's Java runners declare these, and Python hands them on.
    for name in ("--parallelism", "--max_parallelism", "--execution_mode_for_batch"):
        if name not in parser._option_string_actions:
            parser.add_argument(name)
    result: argparse.ArgumentParser = parser
    return result
