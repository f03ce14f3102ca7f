import gzip

import pytest

from soundshard.configs.recipe import Limits
from soundshard.core.errors import SoundshardError
from soundshard.sources.corpus import SourceOptions
from soundshard.sources.lines import read_lines
from tests.sources.manifests.helpers import save, under_caps


def lines_of(folder, content, **options):
    return list(read_lines(save(folder / "f.txt", content), SourceOptions(**options)))


def test_only_line_endings_end_lines(tmp_path):
    lines = lines_of(tmp_path, "a\r\n\rb\u2028c\x0cd\ne")
    assert lines == [(1, "a"), (2, ""), (3, "b\u2028c\x0cd"), (4, "e")]


@pytest.mark.parametrize(
    ("encoding", "named"), [("utf-8", None), ("utf-16", None), ("cp1252", "cp1252")]
)
@pytest.mark.parametrize("shift", range(4))
def test_a_block_may_end_inside_a_character_or_a_line_ending(tmp_path, encoding, named, shift):
    long = "x" * (2**18 - 4 + shift)
    lines = lines_of(tmp_path, f"{long}é\r\nend".encode(encoding), encoding=named)
    assert lines == [(1, f"{long}é"), (2, "end")]


def test_windows_1252_may_first_show_far_into_a_file(tmp_path):
    content = b"plain\n" * 200_000 + b"caf\xe9"
    with pytest.raises(SoundshardError, match=r'(?s)f\.txt:200001: .*"café" with'):
        lines_of(tmp_path, content)
    assert lines_of(tmp_path, content, encoding="cp1252")[-1] == (200_001, "café")


def test_a_file_that_changes_encoding_is_refused_at_that_line(tmp_path):
    with pytest.raises(SoundshardError, match=r"f\.txt:200002: .*--encoding"):
        lines_of(tmp_path, "é\n".encode() + b"plain\n" * 200_000 + b"caf\xe9\n")


def test_the_line_limit_counts_bytes_and_is_adjustable(tmp_path):
    assert len(lines_of(tmp_path, "a\nééé\nb", limits=Limits(line_bytes=6))) == 3
    with pytest.raises(SoundshardError, match=r"f\.txt:2: .*limits\.line_bytes"):
        lines_of(tmp_path, "a\nééé\nb", limits=Limits(line_bytes=5))


def test_endless_rows_are_refused_in_bounded_memory_and_time(tmp_path):
    def bomb(name, start, filler):
        member = gzip.compress(filler * (2**20 // len(filler)))
        return save(tmp_path / name, gzip.compress(start) + member * 4096)  # 4 GiB

    outcomes = under_caps(
        "from soundshard.sources.manifest import SourceOptions, open_manifest",
        "sum(1 for _ in open_manifest(path, SourceOptions()).rows)",
        bomb("line.csv", b"path\n", b"a"),
        bomb("line.jsonl", b'{"path": "a.wav"}\n{"path": "', b"a"),
        bomb("string.json", b'[{"path": "', b"a"),
        bomb("list.json", b'[{"path": [', b"1,"),
        bomb("quotes.csv", b'path,text\na.wav,"', b"x" * 999 + b'\n","'),
    )
    assert ["limits.line_bytes" in outcome for outcome in outcomes] == [True] * 5, outcomes


def test_millions_of_cells_in_a_row_are_refused_in_bounded_memory_and_time(tmp_path):
    outcomes = under_caps(
        "from soundshard.sources.manifest import SourceOptions, open_manifest",
        "[row.drop.message for row in open_manifest(path, SourceOptions()).rows]",
        save(tmp_path / "plain.csv", "path,text\na.wav," + "ab," * 5_000_000),
        save(tmp_path / "quoted.csv", "path,text\na.wav," + '"a"b,' * 3_000_000),
    )
    assert ["cells" in outcome for outcome in outcomes] == [True] * 2, outcomes
