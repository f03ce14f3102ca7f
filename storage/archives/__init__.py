"""Archives as folders: `corpus.tar.gz/clips/a.flac` is a path like any other.

`archive` lists one archive, saves the listing and reads members, with `tars`, `zips`, `gzips` and
`unpack` for the formats. `parquet` does the same for a column of audio. `opened` finds the
archive that holds a path, and `view` shows a folder as if its archives had been unpacked.
"""
