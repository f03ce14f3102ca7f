"""The arguments that `build` and `plan` share, and how they become a Request."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

from soundshard.core.errors import printable, quoted
from soundshard.pipeline.cli.beam_flags import WithBeamFlags

if TYPE_CHECKING:
    from soundshard.pipeline.request import Request

_Value = TypeVar("_Value")


def _option(usage: str, help: str, name: str | None = None, **settings: Any) -> click.Option:
    """An option from the way it is shown: "--flag" or "--flag VALUE"."""
    flags, _, value = usage.partition(" ")
    names = [*flags.split("/"), *filter(None, [name])]
    kind: dict[str, Any] = {"metavar": value} if value else {"is_flag": True}
    return click.Option(names, help=help, show_default="default" in settings, **kind, **settings)


_PARAMETERS: list[click.Parameter] = [
    click.Argument(["sources"], nargs=-1, required=True, metavar="[SPLIT=]SOURCE..."),
    _option("-o/--out OUT", "The dataset's folder: a path, gs:// or s3://."),
    _option("--recipe NAME|FILE", "What a record is; see `recipes`.", default="waveform"),
    _option("--set KEY=VALUE", "Change a key of the recipe.", "overrides", multiple=True),
    # Shards
    _option("--num-shards [SPLIT=]N", "By default, shards are of about 100 MB.", multiple=True),
    _option("--records-per-shard N", "In place of --num-shards.", type=int),
    _option("--seed N", "Shuffle so that the shards are the same every time.", type=int),
    _option("--no-shuffle", "Keep the order of the sources."),
    _option("--append", "Keep the published shards, and put new rows into new ones."),
    _option("--compact", "Deal all records out afresh, without decoding them."),
    # Rows
    _option("--split NAME=SHARE,...", "Deal rows into splits: train=0.9,test=0.1."),
    _option("--split-by COLUMN", "Keep each speaker, recording or the like in one split."),
    _option("--labels-map FILE", "Label names and ids. By default, the sorted names."),
    _option(
        "--column ROLE=NAME",
        "Say which column is which; NAME may be fold{fold}/{file}.",
        "columns",
        multiple=True,
    ),
    _option("--audio-root DIR", "The folder that relative paths start from."),
    _option("--source-kind KIND|FILE", "The sources' layout, or your description of it."),
    _option("--ignore PATTERN", "Files of a source to leave alone: notes.csv.", multiple=True),
    _option("--allow-unused PATTERN", "Files to read only if a row needs them.", multiple=True),
    _option("--encoding NAME", "The text files' encoding, if it is not detected rightly."),
    _option("--delimiter CHAR", "The manifests' separator, likewise."),
    _option("--allow-pickle", "Load pickled arrays, which can run any code."),
    _option("--keep-repeats", "Number rows that repeat an id, and do not reject them."),
    _option("--exclude FILE", "Remove these ids or speakers, one to a line, for good."),
    _option("--readmit FILE", "Let ids or speakers back in that were excluded earlier."),
    _option("--limit N", "Take only the first N rows.", type=int),
    _option("--sample P%|Nh", "Take a stable random part of each split: 10%, 5h or 30min."),
    # Publishing
    _option("--max-rejects N|P%", "Publish even if this many rows are faulty.", default="0"),
    _option("--allow-shrink", "Publish even if a split would lose over half of its rows."),
    _option("--max-change P%", "Refuse to remove or alter more than this share of a split."),
    _option("--keep-versions N", "Keep N earlier versions, besides the tagged ones.", type=int),
    _option("--keep-splits", "Keep the published splits that these sources do not have."),
    _option("--rebuild", "Reuse nothing, and number labels and tokens anew."),
    _option("--reuse-from OLD", "Take unchanged records from another dataset."),
    # Running
    _option("--runner local|flink|dataflow", "Where the job runs.", default="local"),
    _option("--workers N", "Worker processes. By default, one for each core.", type=int),
    _option("--work-dir DIR", "Where work files go. By default, inside OUT."),
    _option("--bucket gs://NAME", "For Dataflow's staged and temporary files."),
    _option("--json", "Print the result as JSON.", "as_json"),
    _option("--quiet", "Print no progress."),
]


def request_command(name: str, help: str, action: Callable[["Request"], object]) -> click.Command:
    """A command that gives its arguments to `action`, and prints what that returns."""

    def run(as_json: bool, **arguments: Any) -> None:
        if name == "plan":
            arguments["out"] = arguments["out"] or "."
        elif not arguments["out"]:
            raise click.UsageError("Name the output folder with -o OUT.")
        show(action(to_request(**arguments)), as_json)

    epilog = "Beam's own flags, such as --project or --flink_master, may be added."
    return WithBeamFlags(name, callback=run, params=_PARAMETERS, help=help, epilog=epilog)


def show(result: object, as_json: bool) -> None:
    if as_json:
        import msgspec

        click.echo(msgspec.json.encode(result))
    else:
        click.echo(printable(str(result)))


def to_request(
    *,
    num_shards: Sequence[str],
    no_shuffle: bool,
    split: str | None,
    columns: Sequence[str],
    **same_name: Any,
) -> "Request":
    from soundshard.pipeline.request import Request

    counts = [
        part if "=" in part else f"*={part}" for text in num_shards for part in text.split(",")
    ]
    return Request(
        num_shards=_pairs("--num-shards", counts, int, "N or SPLIT=N") or None,
        shuffle=not no_shuffle,
        split=None if split is None else _pairs("--split", split.split(","), _share, "NAME=SHARE"),
        columns=_pairs("--column", columns, str, "ROLE=NAME"),
        **same_name,
    )


def _share(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def _pairs(
    flag: str, texts: Sequence[str], convert: Callable[[str], _Value], form: str
) -> dict[str, _Value]:
    pairs: dict[str, _Value] = {}
    for text in texts:
        key, equals, value = (part.strip() for part in text.partition("="))
        try:
            if not key or not equals:
                raise ValueError
            converted = convert(value)
        except ValueError:
            shown = quoted(text.removeprefix("*="))
            raise click.UsageError(f"{flag} takes {form}, not {shown}.") from None
        if pairs.setdefault(key, converted) != converted:
            raise click.UsageError(f"{flag} is given twice{'' if key == '*' else f' for {key}'}.")
    return pairs
