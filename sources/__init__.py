"""Everything that turns a manifest, a corpus or another tool's dataset into a stream of rows.

`open_source` lists a source, finds its description (`detection.py`), and has a reader follow that
description. When the rows end, `accounting.py` checks that no file was passed over.
"""

from soundshard.sources.corpus import Corpus, SourceOptions
from soundshard.sources.kinds import KINDS
from soundshard.sources.opening import open_source
from soundshard.sources.packed import in_reading_order

__all__ = ["KINDS", "Corpus", "SourceOptions", "in_reading_order", "open_source"]
