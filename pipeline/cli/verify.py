"""soundshard verify"""

import click

from soundshard.core.errors import printable


@click.command("verify")
@click.argument("out")
@click.option(
    "--version", metavar="VERSION", help="A number or a tag. By default, the current one."
)
def command(out: str, version: str | None) -> None:
    """Check a dataset's hashes, checksums and counts."""
    from soundshard.core.words import count, size
    from soundshard.dataset.verify import verify

    checked = verify(out, version)
    click.echo(
        f"{printable(out)} is sound: {count(checked.records, 'record')} in "
        f"{count(checked.shards, 'shard')}, {size(checked.bytes)}."
    )
