"""soundshard diff"""

import click

from soundshard.core.errors import one_line
from soundshard.pipeline.cli.arguments import show


@click.command("diff")
@click.argument("old", metavar="A")
@click.argument("new", metavar="B")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def command(old: str, new: str, as_json: bool) -> None:
    """List the records added, removed and changed from A to B."""
    from soundshard.dataset.diff import diff

    found = diff(old, new)
    kinds = {"added": found.added, "removed": found.removed, "changed": found.changed}
    lines = [f"{kind:8}{split}  {one_line(name)}" for kind in kinds for split, name in kinds[kind]]
    totals = ", ".join(f"{len(records):,} {kind}" for kind, records in kinds.items())
    text = "\n".join([*lines, f"{totals}, {found.unchanged:,} unchanged."])
    show(found if as_json else text, as_json)
