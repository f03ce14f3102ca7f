"""soundshard recipes"""

import click

from soundshard.core.errors import printable


@click.command("recipes")
@click.argument("name", required=False, metavar="[NAME|FILE]")
def command(name: str | None) -> None:
    """List the shipped recipes, or show one with every key resolved."""
    import yaml

    from soundshard import storage
    from soundshard.configs.loader import load_recipe, shipped_recipes

    if name is None:
        for shipped in shipped_recipes():
            click.echo(f"{shipped:15}{load_recipe(shipped).description}")
        return
    resolved = load_recipe(name, read=storage.read).model_dump(mode="json")
    text = yaml.safe_dump(resolved, sort_keys=False, allow_unicode=True, default_flow_style=None)
    click.echo(printable(text), nl=False)
