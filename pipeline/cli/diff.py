"""soundshard diff"""

import click

from soundshard.core.errors import one_line
from soundshard.pipeline.cli.arguments import show


@click.command("diff")
@click.argument("old", metavar="OUT")
@click.argument("new", metavar="[OTHER]", required=False)
@click.option("--from", "from_version", metavar="VERSION", help="A number or a tag.")
@click.option("--to", "to_version", metavar="VERSION", help="By default, the current version.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(
    old: str, new: str | None, from_version: str | None, to_version: str | None, as_json: bool
) -> None:
    """List the records added, removed and changed between two versions or datasets.

    With one dataset, --from is by default the version before --to.
    """
    from soundshard.dataset.diff import diff

    found = diff(old, new, from_version=from_version, to_version=to_version)
    kinds = {"added": found.added, "removed": found.removed, "changed": found.changed}
    lines = [f"{kind:8}{split}  {one_line(name)}" for kind in kinds for split, name in kinds[kind]]
    totals = ", ".join(f"{len(records):,} {kind}" for kind, records in kinds.items())
    text = "\n".join([*lines, f"{totals}, {found.unchanged:,} unchanged."])
    show(found if as_json else text, as_json)
