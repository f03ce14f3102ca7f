"""Turn a Flex Template's parameters into `soundshard build`.

The service adds Beam's flags, among them --template_location. So the build is prepared and
written there for the service to run, and nobody waits for it.
"""

import argparse
import shlex

import apache_beam as beam

from soundshard import storage
from soundshard.pipeline.cli import build, main

parser = argparse.ArgumentParser(allow_abbrev=False)
parser.add_argument("--sources", required=True, type=shlex.split)
parser.add_argument("--output", required=True)
parser.add_argument("--recipe")
parser.add_argument("--build_flags", default=[], type=shlex.split)
parser.add_argument("--template_location", required=True)
given, beam_flags = parser.parse_known_args()
beam_flags.append(f"--template_location={given.template_location}")

recipe = [f"--recipe={given.recipe}"] if given.recipe else []
flags = [*recipe, *given.build_flags, *beam_flags, "--runner=dataflow"]
arguments = [*given.sources, f"--out={given.output}", *flags]
main(["build", *arguments])

# With no shard to write, the build has ended here. The service would count that as a failure.
if storage.stat(given.template_location) is None:
    # Beam's flags among build_flags may name the only network or account that a job can use.
    own_flags = build.command.make_context("build", arguments).params["beam_flags"]
    with beam.Pipeline(argv=[*own_flags, "--runner=DataflowRunner"]) as pipeline:
        pipeline | "NothingChanged" >> beam.Create([None])
