"""A user's own list of clips, in whatever form it was saved. docs/manifests.md has the rules."""

import os
import re
from collections.abc import Mapping
from itertools import chain

from soundshard import storage
from soundshard.core.errors import SoundshardError, UsageError
from soundshard.core.row import Row
from soundshard.core.textfile import decode_blocks
from soundshard.sources.corpus import Corpus, SourceOptions
from soundshard.sources.files import FileFinder
from soundshard.sources.lines import file_name, read_blocks, split_lines
from soundshard.sources.manifest.delimited import read_delimited
from soundshard.sources.manifest.jsonrows import JSON_START, read_json, without_title
from soundshard.sources.manifest.paths import PathResolver
from soundshard.sources.manifest.rows import RowMaker
from soundshard.sources.manifest.table import RawRow, Table, as_cell

_PARQUET = b"PAR1\x15"  # the magic, and the first byte of a page's header or of the footer
_FLAG = re.compile(r"--column (?:'(\w+)=([^']*)'|(\w+)=(\S*?)(?=[,.]?(?:\s|$)))")
_MAKERS_KEPT = 256
# Rows with the same keys filled are read alike. The options are held so that their id stays theirs.
_makers: dict[tuple[object, ...], tuple[SourceOptions, RowMaker]] = {}


def open_manifest(path: str, options: SourceOptions) -> Corpus:
    table = read_table(path := storage.absolute(path), options)
    table.rows = RowMaker(table, PathResolver(path, options.audio_root)).rows()
    table.ignores = () if table.delimiter else ("--delimiter",)
    return table


def read_table(path: str, options: SourceOptions) -> Table:
    """A manifest's header and raw cells. The format is told from the content, never the name."""
    table, blocks = Table(name=file_name(path), options=options), read_blocks(path)
    if (first := next(blocks, b"")).startswith(_PARQUET):
        from soundshard.sources.manifest.parquet import read_parquet

        return read_parquet(table, path)
    text = decode_blocks(chain([first], blocks), table.name, options.encoding, table.warnings)
    if JSON_START.match(start := without_title(table, next(text))):
        return read_json(table, start, chain([start], text))
    if options.columns.get("rows"):
        raise UsageError(f"--column rows= names a key of JSON, and {table.name} is not JSON.")
    return read_delimited(table, split_lines(chain([start], text), table.name, options))


def row_from(element: object, options: SourceOptions) -> Row:
    """The row that a manifest in `options.audio_root` would give for a path or for these cells."""
    element = {"path": element} if isinstance(element, str | os.PathLike) else element
    if not isinstance(element, Mapping):
        raise UsageError(f"Decode takes paths and dicts, not a {type(element).__name__}.")
    record = RawRow(1, tuple(map(str, element)), [as_cell(value) for value in element.values()])
    key = id(options), record.names, *(cell in (None, "") for cell in record.cells)
    if len(_makers) >= _MAKERS_KEPT:
        _makers.clear()
    if (known := _makers.get(key)) is None:
        root, finder = options.audio_root, FileFinder(lists_buckets=False)
        table = Table(name="row", options=options, records=iter([record]))
        try:
            maker = RowMaker(table, PathResolver(storage.join(root or "", "row"), root, finder))
        except SoundshardError as error:
            if not _FLAG.search(str(error)):
                raise
            advice = _FLAG.sub(lambda m: str({m[1] or m[3]: m[2] or m[4] or ""}), str(error))
            where = "These go in Decode(recipe, columns={...})."
            raise UsageError(f"{advice.replace('} {', ', ')} {where}") from None
        known = _makers[key] = options, maker
    return known[1].row(record)
