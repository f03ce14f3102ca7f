"""Apache Beam, imported without its warnings. Import it from here before any of its modules."""

from soundshard.transforms.support.quiet import quietly

with quietly():
    import apache_beam as beam

__all__ = ["beam"]
