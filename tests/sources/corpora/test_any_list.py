import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soundshard.core.errors import SoundshardError
from soundshard.sources import SourceOptions, open_source
from tests.sources.corpora.helpers import make

# The file to fill, how it begins, and what else its corpus needs.
LISTS = {
    "1/2/1-2.trans.txt": ("", {"1/2/a.flac": ""}),
    "FCJF0/SA1.TXT": ("", {"FCJF0/SA1.WAV": ""}),
    "annotations_final.csv": ("clip_id\tloud\tmp3_path\n", {}),
    "groundtruth_weak_label_training_set.csv": ("", {}),
    "testing_list.txt": ("", {"yes/a.wav": ""}),
    "etc/PROMPTS": ("", {"wav/a.wav": ""}),
    "validated.tsv": ("client_id\tpath\tsentence\n", {"clips/a.mp3": ""}),
    "metadata.csv": ("a|b\n", {"wavs/a.wav": ""}),
    "wav.scp": ("", {}),
    "segments": ("", {"wav.scp": "a a.wav", "a.wav": ""}),
}
PIECES = [b"a", b"a.wav", b"0", b"1", b"-1", b"1e999", b"Car", b"..", b"\xc3\xa9", b"\xc2\x85"]
PIECES += [bytes([byte]) for byte in b' \t\t\n\n\r|/\\";\x1c\x00\xff']


@pytest.mark.parametrize("name", LISTS)
@given(pieces=st.lists(st.sampled_from(PIECES), max_size=30))
def test_any_list_gives_rows_that_a_manifest_can_hold_or_a_clear_error(tmp_path, name, pieces):
    start, others = LISTS[name]
    make(tmp_path, {**others, name: start.encode() + b"".join(pieces)})
    try:
        rows = list(open_source(str(tmp_path), SourceOptions()).rows)
    except SoundshardError:
        return
    for row in rows:
        assert msgspec.json.decode(msgspec.json.encode(row), type=type(row)) == row
        assert row.drop or row.stamp
