import random
import threading

import pytest

from soundshard.transforms.records import framing
from soundshard.transforms.work import fetch, order

RECORDS = [bytes([number]) * 10 for number in range(120)]
SIZE = 10 + framing.OVERHEAD


def order_of(records):
    rows = [(0, n * SIZE, 10, framing.checksum(data)) for n, data in enumerate(records)]
    table = b"".join(order._ROW.pack(*row) for row in rows)
    return order.Order("name", "train", ["file"], table, bounds=[0, 40, 80, 120])


def test_a_damaged_work_file_never_reaches_a_sink(tmp_path):
    (tmp_path / "file").write_bytes(bytes(SIZE * 2))

    with pytest.raises(fetch.DamagedWorkError, match=f"record at byte {SIZE} is damaged"):
        fetch.Fetcher(str(tmp_path), order_of(RECORDS), 0).take(1)


@pytest.mark.parametrize("in_sequence", [True, False])
def test_records_on_a_store_are_fetched_ahead_and_hardly_ever_twice(monkeypatch, in_sequence):
    asked = []

    def fetch_one(work, reference):
        asked.append((reference, threading.current_thread() is threading.main_thread()))
        return RECORDS[reference[1] // SIZE]

    monkeypatch.setattr(fetch, "fetch", fetch_one)
    positions = list(range(40, 80))
    if not in_sequence:
        random.Random(0).shuffle(positions)
    fetcher = fetch.Fetcher("gs://bucket/work", order_of(RECORDS), 1)

    taken = [fetcher.take(position) for position in positions]

    assert taken == [RECORDS[position] for position in positions]
    if in_sequence:
        assert (len(asked), sum(waited for _, waited in asked)) == (40, 0)
    assert len(asked) <= 40 + 8
