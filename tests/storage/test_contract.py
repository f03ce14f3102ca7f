"""What `Store` promises, on a local folder and on each emulator."""

import io
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from soundshard import storage
from tests.storage.proxy import backblaze, ceph

DATA = random.Random(0).randbytes(700_000)


@pytest.fixture(params=["local", "gcs", "s3"])
def root(request, tmp_path):
    if request.param == "local":
        return str(tmp_path)
    if callable(request.param):
        bucket = request.getfixturevalue("s3_bucket")
        bucket.proxy.quirk = request.param
        return bucket.url
    return request.getfixturevalue(f"{request.param}_bucket").url


def fill(root, *names):
    for name in names:
        storage.write(f"{root}/{name}", name.encode())


def names(root, **options):
    return [entry.path.removeprefix(f"{root}/") for entry in storage.walk(root, **options)]


def test_any_bytes_come_back_unchanged(root):
    for data in (b"", b"\r", b"\n--\r\n\r", DATA):
        storage.write(f"{root}/file", data)
        assert storage.read(f"{root}/file") == data
        assert storage.stat(f"{root}/file").size == len(data)
        with storage.reader(f"{root}/file") as file:
            assert file.read() == data


def test_a_range_is_cut_where_the_file_ends(root):
    storage.write(f"{root}/file", b"0123456789")
    ranges = [(0, 3), (4, 1), (7, None), (8, 50), (3, 0), (10, 1), (99, None)]
    found = [storage.read(f"{root}/file", *each) for each in ranges]
    assert found == [b"012", b"4", b"789", b"89", b"", b"", b""]


def test_names_are_literal(root):
    odd = ["a b+c.wav", "50%2F.wav", "[x]*?.wav", "größe/声.wav", "q#1&a=b;.wav", "<'\">.wav"]
    fill(root, *odd)
    assert names(root) == sorted(odd)
    for name in odd:
        storage.move(f"{root}/{name}", f"{root}/to/{name}")
        assert storage.read(f"{root}/to/{name}") == name.encode()
    storage.delete_tree(f"{root}/to")
    assert names(root) == []


@pytest.mark.parametrize("name", ["absent", "folder/absent", "x" * 2000, "a\nb", "\udcff"])
def test_a_missing_file_is_not_a_fault_of_the_store(root, name):
    path = f"{root}/{name}"
    assert storage.stat(path) is None
    assert storage.read_if_present(path) is None
    with pytest.raises(FileNotFoundError):
        storage.reader(path)
    with pytest.raises(FileNotFoundError):
        storage.copy(path, f"{root}/copy")


def test_a_failed_write_leaves_the_old_file(root):
    def write_half():
        with storage.create(f"{root}/file") as file:
            file.write(DATA)
            raise KeyError

    fill(root, "file")
    with pytest.raises(KeyError):
        write_half()
    assert storage.read(f"{root}/file") == b"file"
    assert names(root, hidden=True) == ["file"]


def test_a_reader_behaves_like_a_file(root):
    storage.write(f"{root}/file", DATA)
    dice, model = random.Random(1), io.BytesIO(DATA)
    with storage.reader(f"{root}/file") as file:
        assert file.seek(-5, io.SEEK_END) == len(DATA) - 5
        for _ in range(25):
            position, size = dice.randrange(len(DATA) + 9000), dice.choice([1, 5000, 200_000, -1])
            assert file.seek(position) == model.seek(position)
            assert (file.read(size), file.readline()) == (model.read(size), model.readline())
            assert file.tell() == model.tell()


def test_listings_are_sorted_and_stay_inside_the_folder(root):
    fill(root, "d/b", "d/a/z", "d/a.txt", "d/a-b/c", "d/.cache/x", "d/a/.y", "d2/no", "d.txt")
    assert names(f"{root}/d") == ["a-b/c", "a.txt", "a/z", "b"]
    assert names(f"{root}/d", hidden=True) == [".cache/x", "a-b/c", "a.txt", "a/.y", "a/z", "b"]
    assert names(f"{root}/d/.cache") == ["x"]
    listing = storage.children(f"{root}/d")
    assert listing.folders == [f"{root}/d/.cache", f"{root}/d/a-b", f"{root}/d/a"]
    assert [entry.path for entry in listing.files] == [f"{root}/d/a.txt", f"{root}/d/b"]
    assert storage.children(root).folders == [f"{root}/d", f"{root}/d2"]


def test_a_folder_is_not_a_file_and_a_missing_one_is_empty(root):
    fill(root, "d/a")
    assert storage.stat(f"{root}/d") is None
    assert storage.stat(root) is None
    assert storage.children(f"{root}/absent") == ([], [])
    assert names(f"{root}/absent") == names(f"{root}/d/a") == []


def test_a_stamp_is_the_same_from_any_call_until_the_file_changes(root):
    stamp = storage.swap(f"{root}/file", b"one", None)
    entry = storage.stat(f"{root}/file")
    assert entry == (f"{root}/file", 3, stamp)
    assert list(storage.walk(root)) == storage.children(root).files == [entry]
    storage.write(f"{root}/file", b"other")
    assert storage.stat(f"{root}/file").stamp != stamp


def test_deleting_takes_what_is_named_and_forgives_what_is_gone(root):
    fill(root, "a", "b", "d/x", "d/.e/y", "d2/z")
    storage.delete([f"{root}/a", f"{root}/gone"])
    storage.delete_tree(f"{root}/d")
    storage.delete_tree(f"{root}/gone")
    assert names(root, hidden=True) == ["b", "d2/z"]


def test_copy_and_move_replace_their_target(root):
    fill(root, "a", "b", "c")
    storage.copy(f"{root}/a", f"{root}/b")
    storage.move(f"{root}/b", f"{root}/c")
    storage.move(f"{root}/c", f"{root}/c")
    assert names(root) == ["a", "c"]
    assert storage.read(f"{root}/c") == b"a"
    with pytest.raises(FileNotFoundError):
        storage.move(f"{root}/b", f"{root}/c")


@pytest.mark.parametrize("root", ["local", "gcs", "s3", ceph, backblaze], indirect=True)
def test_swap_writes_only_over_what_was_expected(root):
    path = f"{root}/lock"
    first = storage.swap(path, b"first", None)
    assert storage.swap(path, b"intruder", None) is None
    second = storage.swap(path, b"second!", first)
    assert second not in (None, first)
    assert storage.swap(path, b"stale", first) is None
    assert storage.read(path) == b"second!"
    storage.delete([path])
    assert storage.swap(path, b"late", second) is None
    assert storage.stat(path) is None


def test_threads_can_share_a_store(root):
    def round_trip(number):
        storage.write(f"{root}/{number}", DATA[number : number + 999])
        return storage.read(f"{root}/{number}", 1, 500)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(round_trip, range(24))) == [DATA[n + 1 : n + 501] for n in range(24)]


def test_of_rivals_that_swap_at_once_exactly_one_wins(root):
    path, stamp = f"{root}/lock", None
    with ThreadPoolExecutor(4) as pool:
        for turn in range(30 if storage.is_local(root) else 2):
            contents = [b"%03d%d" % (turn, other_writer) for other_writer in range(4)]
            stamps = pool.map(storage.swap, [path] * 4, contents, [stamp] * 4)
            ((content, stamp),) = [won for won in zip(contents, stamps, strict=True) if won[1]]
            assert storage.read_stamped(path) == (content, stamp)
            assert storage.stat(path).stamp == stamp
    assert names(root, hidden=True) == ["lock"]


def test_a_local_copy_over_a_file_shares_its_bytes_and_leaves_nothing_else(tmp_path):
    fill(tmp_path, "a", "b")
    for _ in range(2):
        storage.copy(f"{tmp_path}/a", f"{tmp_path}/b")
    assert (tmp_path / "a").samefile(tmp_path / "b")
    assert names(str(tmp_path), hidden=True) == ["a", "b"]
