"""The wheel that workers install: the code that is running now, with its libraries pinned.

It is put together here because an installed package has no `setup.py` to build from.
"""

import base64
import hashlib
import importlib
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

_NAME = "soundshard"
_PACKAGES = (
    "core",
    "configs",
    "storage",
    "processing",
    "dataset",
    "sources",
    "transforms",
    "pipeline",
)
# Workers get those of the extras' libraries that are installed here.
_RECORD_EXTRAS = ("7z", "av", "pickles", "sphere", "text", "vad")
_WHEEL = b"Wheel-Version: 1.0\nGenerator: soundshard\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def build_wheel(folder: str, for_s3: bool = False) -> str:
    """Write the wheel into `folder`, and return its path."""
    version = metadata.version(_NAME)
    info = f"{_NAME}-{version}.dist-info"
    fields = ["Metadata-Version: 2.1", f"Name: {_NAME}", f"Version: {version}"]
    required = set(_requirements(("aws", "gcp") if for_s3 else ("gcp",)))
    fields += [f"Requires-Dist: {requirement}" for requirement in sorted(required)]
    files = dict(_source_files())
    files[f"{info}/METADATA"] = "".join(f"{field}\n" for field in fields).encode()
    files[f"{info}/WHEEL"] = _WHEEL
    record = [f'"{name}",sha256={_digest(data)},{len(data)}\n' for name, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()

    path = Path(folder, f"{_NAME}-{version}-py3-none-any.whl")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, data in files.items():
            wheel.writestr(name, data)
    return str(path)


def _source_files() -> Iterator[tuple[str, bytes]]:
    for package in _PACKAGES:
        root = Path(importlib.import_module(f"{_NAME}.{package}").__path__[0])
        for file in sorted(root.rglob("*")):
            inside = file.relative_to(root)
            is_hidden = any(part.startswith((".", "__pycache__")) for part in inside.parts)
            if file.is_file() and not is_hidden:
                yield f"{_NAME}/{package}/{inside.as_posix()}", file.read_bytes()


def _requirements(stores: tuple[str, ...]) -> Iterator[str]:
    for requirement in map(Requirement, metadata.requires(_NAME) or ()):
        try:
            installed = Version(metadata.version(requirement.name)).public
        except metadata.PackageNotFoundError:
            continue
        if _is_required_by(requirement, _RECORD_EXTRAS):
            extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
            yield f"{requirement.name}{extras}=={installed}"
        elif _is_required_by(requirement, stores):  # any version gives the same records
            requirement.marker = None
            yield str(requirement)


def _is_required_by(requirement: Requirement, extras: tuple[str, ...]) -> bool:
    marker = requirement.marker
    return marker is None or any(marker.evaluate({"extra": extra}) for extra in extras)


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
