"""soundshard verify"""

import click

from soundshard.configs.errors import printable


@click.command("verify")
@click.argument("out")
def command(out: str) -> None:
    """Check a dataset's hashes, checksums and counts."""
    from soundshard.pipeline.dataset.verify import verify
    from soundshard.pipeline.words import count, size

    checked = verify(out)
    click.echo(
        f"{printable(out)} is sound: {count(checked.records, 'record')} in "
        f"{count(checked.shards, 'shard')}, {size(checked.bytes)}."
    )
