"""What a version's entry in the history says about the command that built it."""

import dataclasses
import os
import re
from typing import Any

import msgspec

from soundshard.pipeline.request import Request

# Beam's flags may hold credentials, and the others have no bearing on the dataset.
_NOT_RECORDED = {"sources", "out", "beam_flags", "step", "quiet"}
_USER_IN_URL = re.compile(r"(?<=://)[^/\s]*@")


def sources_of(request: Request) -> list[str]:
    """As on the command line: `SPLIT=SOURCE`, or `SOURCE`."""
    return [
        _without_credentials(f"{split}={location}" if split else location)
        for location, split in request.named_sources()
    ]


def settings_of(request: Request) -> dict[str, Any]:
    """The keywords that differ from their defaults, as values that JSON can hold."""
    defaults = Request(request.sources, request.out)
    settings = {}
    for name in (field.name for field in dataclasses.fields(request)):
        value = getattr(request, name)
        if name not in _NOT_RECORDED and value != getattr(defaults, name):
            plain = msgspec.json.encode(value, enc_hook=_as_text).decode()
            settings[name] = msgspec.json.decode(_without_credentials(plain))
    return settings


def _as_text(value: object) -> str:
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def _without_credentials(text: str) -> str:
    return _USER_IN_URL.sub("", text)
