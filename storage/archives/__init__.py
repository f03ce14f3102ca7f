"""Archives as folders: `corpus.tar.gz/clips/a.flac` is a path like any other.

`view`     shows a folder as if its archives had been unpacked
`opened`   finds the archive that holds a path, and keeps it open for a build
`archive`  lists one archive, saves the listing, and reads members
`parquet`  does the same for a Parquet column of audio

`tars`, `zips`, `gzips` and `unpack` know the formats. `listing` collects what they find, and has
the limits. `names` tells archives by their names, and `ranges` reads bytes by position.
"""
