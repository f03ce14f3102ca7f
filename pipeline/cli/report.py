"""soundshard report"""

import click


@click.command("report")
@click.argument("out")
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="Where to write the page.  [default: NAME-report.html in the working folder]",
)
@click.option(
    "--version", metavar="VERSION", help="A number or a tag. By default, the current one."
)
def command(out: str, output: str | None, version: str | None) -> None:
    """Write one HTML page that shows what is in the dataset in OUT."""
    from soundshard.core.errors import printable
    from soundshard.pipeline.report import write_report

    click.echo(printable(write_report(out, output, version)))
