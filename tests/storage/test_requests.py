"""What each call costs, counted at the proxy."""

import random

import pytest

from soundshard import storage
from soundshard.storage import StorageError, ranges, remote, s3

DATA = random.Random(0).randbytes(2_000_000)


def cost(bucket, action):
    """The number of requests that `action` makes, and the bytes that they bring."""
    bucket.proxy.reset()
    action()
    return len(bucket.proxy.log), sum(exchange.downloaded for exchange in bucket.proxy.log)


def test_a_write_a_read_and_a_ranged_read_are_one_request_each(bucket):
    path = bucket / "file"
    assert cost(bucket, lambda: storage.write(path, DATA))[0] == 1
    assert cost(bucket, lambda: storage.read(path)) == (1, len(DATA))
    assert cost(bucket, lambda: storage.read(path, 1000, 321)) == (1, 321)
    assert cost(bucket, lambda: storage.read_if_present(bucket / "absent"))[0] == 1


def test_a_header_and_a_seek_fetch_two_small_blocks(bucket):
    def skim():
        with storage.reader(bucket / "file") as file:
            assert file.read(44) == DATA[:44]
            assert file.seek(0, 2) == len(DATA)
            file.seek(1_500_000)
            assert file.read(1000) == DATA[1_500_000:1_501_000]
            file.seek(4)
            assert file.read(4) == DATA[4:8]

    storage.write(bucket / "file", DATA)
    assert cost(bucket, skim) == (2, 2 * 65536)


def test_streaming_100_mb_fetches_each_byte_once_in_six_requests():
    size, asked = 100_000_000, []

    def fetch(offset, length):
        asked.append(min(length, size - offset))
        return ranges.Reply(bytes(asked[-1]), offset, size, "1")

    reader = ranges.remote_file("gs://bucket/file", fetch)
    assert sum(map(len, iter(lambda: reader.read(50_000), b""))) == size
    assert (len(asked), sum(asked)) == (6, size)


def test_a_reader_notices_that_its_file_was_replaced(bucket):
    storage.write(bucket / "file", DATA[:200_000])
    with storage.reader(bucket / "file") as file:
        storage.write(bucket / "file", DATA[1:200_001])
        with pytest.raises(StorageError, match="changed while it was being read"):
            file.read()


def test_moving_sends_no_content_through_this_machine(bucket):
    storage.write(bucket / "file", DATA)
    requests, downloaded = cost(bucket, lambda: storage.move(bucket / "file", bucket / "moved"))
    assert requests == 2
    assert downloaded + sum(exchange.uploaded for exchange in bucket.proxy.log) < 5000


def test_a_listing_follows_its_pages_and_asks_nothing_about_single_files(bucket, monkeypatch):
    monkeypatch.setattr(remote, "KEYS_PER_PAGE", 4)
    paths = [bucket / f"folder/{number:02}" for number in range(10)]
    for path in paths:
        storage.write(path, b"x")
    found = []
    assert cost(bucket, lambda: found.extend(storage.walk(bucket / "folder")))[0] == 3
    assert [entry.path for entry in found] == paths
    assert storage.children(bucket / "folder").files == found
    deletes = 1 if bucket.url.startswith("s3") else 10
    assert cost(bucket, lambda: storage.delete_tree(bucket / "folder"))[0] == 3 + deletes


def test_the_placeholder_of_a_folder_is_no_file_and_goes_with_the_folder(s3_bucket):
    storage.write(s3_bucket / "folder/", b"")
    storage.write(s3_bucket / "folder/file", b"x")
    assert [entry.size for entry in storage.walk(s3_bucket.url)] == [1]
    assert [entry.size for entry in storage.children(s3_bucket / "folder").files] == [1]
    storage.delete_tree(s3_bucket / "folder")
    assert storage.children(s3_bucket.url) == ([], [])


def test_files_travel_between_the_two_stores(gcs_bucket, s3_bucket):
    storage.write(gcs_bucket / "file", DATA)
    storage.move(gcs_bucket / "file", s3_bucket / "file")
    assert storage.read(s3_bucket / "file") == DATA
    assert storage.stat(gcs_bucket / "file") is None


class TestLargeS3Objects:
    LARGE = DATA * 6

    @pytest.fixture(autouse=True)
    def smallest_parts(self, monkeypatch):
        monkeypatch.setattr(s3, "PART_BYTES", 5 * 2**20)

    def test_a_fault_costs_one_part(self, s3_bucket):
        s3_bucket.proxy.fail_next(None, None, "lost reply")
        storage.write(s3_bucket / "file", self.LARGE)
        parts = [e.target.partition("partNumber=")[2][:1] for e in s3_bucket.proxy.log]
        assert "".join(parts) == "1223"
        assert storage.read(s3_bucket / "file") == self.LARGE

    def test_a_failed_upload_is_withdrawn(self, s3_bucket):
        s3_bucket.proxy.fail_next(None, None, 403)
        with pytest.raises(StorageError):
            storage.write(s3_bucket / "file", self.LARGE)
        assert s3_bucket.proxy.log[-1].method == "DELETE"
        assert storage.stat(s3_bucket / "file") is None

    def test_what_is_too_large_for_one_copy_is_copied_in_parts(self, s3_bucket):
        storage.write(s3_bucket / "file", self.LARGE)
        s3_bucket.proxy.fail_next(400)
        storage.copy(s3_bucket / "file", s3_bucket / "copy")
        assert storage.read(s3_bucket / "copy") == self.LARGE
