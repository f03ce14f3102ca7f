"""Turn a Flex Template's parameters into `soundshard build`.

The service adds Beam's flags, among them --template_location. The build writes its job there for
the service to run, and does not wait for it.
"""

import argparse
import shlex

import apache_beam as beam

from soundshard import storage
from soundshard.pipeline.cli import build, main
from soundshard.pipeline.cli.arguments import to_request

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("--config")
parser.add_argument("--sources", default=[], type=shlex.split)
parser.add_argument("--output")
parser.add_argument("--recipe")
parser.add_argument("--build_flags", default=[], type=shlex.split)
parser.add_argument("--template_location", required=True)
given, service_flags = parser.parse_known_args()

optional = {"--config": given.config, "--out": given.output, "--recipe": given.recipe}
arguments = [
    *given.sources,
    *(f"{flag}={value}" for flag, value in optional.items() if value),
    *given.build_flags,
    *service_flags,
    f"--template_location={given.template_location}",
    "--runner=dataflow",
]
main(["build", *arguments])

# If there was no shard to write, the build made no job. The service would count that as a failure.
if storage.stat(given.template_location) is None:
    # Beam's flags in the config file or build_flags may name the only network that a job can use.
    parsed = build.command.make_context("build", arguments).params
    del parsed["as_json"]
    beam_flags = to_request(**parsed).beam_flags
    with beam.Pipeline(argv=[*beam_flags, "--runner=DataflowRunner"]) as pipeline:
        pipeline | "NothingChanged" >> beam.Create([None])
