import random
import threading

import pytest

from soundshard.transforms.records import framing
from soundshard.transforms.work import fetch

RECORDS = [bytes([number]) * 10 for number in range(120)]
SIZE = 10 + framing.OVERHEAD
REFERENCES = [("file", n * SIZE, 10, framing.checksum(data)) for n, data in enumerate(RECORDS)]


def test_a_damaged_work_file_never_reaches_a_sink(tmp_path):
    (tmp_path / "file").write_bytes(bytes(SIZE * 2))

    with pytest.raises(fetch.DamagedWorkError, match=f"record at byte {SIZE} is damaged"):
        fetch.Fetcher(str(tmp_path)).take(REFERENCES[1], None)


@pytest.mark.parametrize("in_sequence", [True, False])
def test_records_on_a_store_are_fetched_ahead_and_hardly_ever_twice(monkeypatch, in_sequence):
    asked = []

    def fetch_one(work, reference):
        asked.append((reference, threading.current_thread() is threading.main_thread()))
        return RECORDS[reference[1] // SIZE]

    monkeypatch.setattr(fetch, "fetch", fetch_one)
    shard = list(fetch.steps(REFERENCES[:40]))
    if not in_sequence:
        random.Random(0).shuffle(shard)
    fetcher = fetch.Fetcher("gs://bucket/work")

    taken = [fetcher.take(*step) for step in shard]

    assert taken == [RECORDS[reference[1] // SIZE] for reference, _ in shard]
    if in_sequence:
        assert (len(asked), sum(waited for _, waited in asked)) == (40, 8)
    assert len(asked) <= 40 + 8
