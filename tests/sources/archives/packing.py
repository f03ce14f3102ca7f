"""Archives, written by other code than that which reads them."""

import io
import random
import struct
import tarfile
import zipfile

import py7zr

KINDS = ("zip", "stored.zip", "tar", "tar.gz", "tar.bz2", "tar.xz", "7z")


def files_of(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def pack(path, files, seed=None):
    """The name decides the kind. A seed shuffles the members."""
    names = list(files)
    if seed is not None:
        random.Random(seed).shuffle(names)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zip":
        method = zipfile.ZIP_STORED if "stored" in path.name else zipfile.ZIP_DEFLATED
        with zipfile.ZipFile(path, "w", method, compresslevel=1) as archive:
            for name in names:
                archive.writestr(name, files[name])
    elif path.suffix == ".7z":
        filters = [{"id": py7zr.FILTER_LZMA2, "preset": 0}]
        with py7zr.SevenZipFile(path, "w", filters=filters) as archive:
            for name in names:
                archive.writestr(files[name], name)
    else:
        codec = {".tar": "", ".tgz": "gz"}.get(path.suffix, path.suffix[1:])
        effort = {"": {}, "xz": {"preset": 0}}.get(codec, {"compresslevel": 1})
        with tarfile.open(path, f"w:{codec}", **effort) as archive:
            for name in names:
                add(archive, name, files[name])
    return path


def add(archive, name, data=b"", **fields):
    info = tarfile.TarInfo(name)
    for field, value in {"size": len(data), **fields}.items():
        setattr(info, field, value)
    archive.addfile(info, io.BytesIO(data))


def cut(path, names):
    """Replace a file with pieces, as `split` would."""
    data = path.read_bytes()
    path.unlink()
    size = -(-len(data) // len(names))
    for number, name in enumerate(names):
        path.with_name(name).write_bytes(data[number * size :][:size])
    return [path.with_name(name) for name in names]


def spread(path, disks):
    """Make a zip a multi-disk one, as `zip -s` would: offsets count from each disk's start."""
    with zipfile.ZipFile(path) as archive:
        directory_start = archive.start_dir
    data = path.read_bytes()
    body, directory = b"PK\7\x08" + data[:directory_start], bytearray(data[directory_start:])
    size, at = len(body) // disks + 1, 0
    while directory.startswith(b"PK\1\2", at):
        disk, offset = divmod(struct.unpack_from("<I", directory, at + 42)[0] + 4, size)
        struct.pack_into("<H", directory, at + 34, disk)
        struct.pack_into("<I", directory, at + 42, offset)
        at += 46 + sum(struct.unpack_from("<HHH", directory, at + 28))
    for disk in range(disks - 1):
        path.with_suffix(f".z{disk + 1:02d}").write_bytes(body[disk * size :][:size])
    last = body[(disks - 1) * size :]
    struct.pack_into("<HH", directory, at + 4, disks - 1, disks - 1)
    struct.pack_into("<I", directory, at + 16, len(last))
    path.write_bytes(last + directory)
    return path
