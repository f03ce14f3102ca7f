"""Lets `python -m soundshard.pipeline.cli` run the `soundshard` command."""

from soundshard.pipeline.cli import script

script()
