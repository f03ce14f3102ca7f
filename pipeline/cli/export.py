"""The command `soundshard export`."""

from typing import Literal

import click

from soundshard.core.errors import one_line, quoted


@click.command("export")
@click.argument("out")
@click.option(
    "--to",
    required=True,
    type=click.Choice(["parquet", "webdataset"], case_sensitive=False),
    help="Parquet for Hugging Face datasets, or WebDataset's tars.",
)
@click.option("-o", "--output", required=True, metavar="DEST", help="A new or empty folder.")
@click.option(
    "--version", metavar="VERSION", help="A number or a tag. By default, the current one."
)
@click.option("--split", multiple=True, metavar="NAME", help="Only this split. May be repeated.")
@click.option(
    "--workers",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many shards to write at once.  [default: one for each core]",
)
def command(
    out: str,
    to: Literal["parquet", "webdataset"],
    output: str,
    version: str | None,
    split: tuple[str, ...],
    workers: int | None,
) -> None:
    """Write the dataset in OUT in another tool's format."""
    from soundshard.core.words import count, size
    from soundshard.dataset.export import export

    done = export(out, to, output, split or None, workers, version)
    click.echo(
        f"Exported {count(done.records, 'record')} to {one_line(output)}: "
        f"{count(done.files, 'file')}, {size(done.bytes)}."
    )
    click.echo(f"They are from version {done.version}.")
    for ours, theirs in done.renamed_splits.items():
        click.echo(f"To Hugging Face datasets, the split {quoted(ours)} is {quoted(theirs)}.")
    for key, name in done.renamed_keys.items():
        click.echo(f"The key {quoted(key)} is exported as {quoted(name)}, since its name is taken.")
