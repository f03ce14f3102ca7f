import io
import zlib
from collections import Counter
from types import SimpleNamespace

import numpy as np
import soundfile

from soundshard.sources import SourceOptions, open_source


def sound(name, seconds=0.1):
    """The bytes of a WAV file, whose noise differs with `name`."""
    noise = np.random.default_rng(zlib.crc32(name.encode())).uniform(-0.3, 0.3, int(seconds * 8000))
    soundfile.write(file := io.BytesIO(), noise, 8000, format="WAV")
    return file.getvalue()


def make(folder, files):
    """Write files from a mapping of names to contents, or from names alone."""
    for name in files:
        content = files[name] if isinstance(files, dict) else "sound"
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def read(location, **options):
    corpus = open_source(str(location), SourceOptions(**options))
    rows = list(corpus.rows)
    by_id = {row.id: row for row in rows}
    assert len(by_id) == len(rows), "ids repeat"
    kept = [row for row in rows if not row.drop]
    return SimpleNamespace(
        kind=corpus.kind,
        transcribed=corpus.transcribed,
        classes=corpus.classes,
        description=corpus.description,
        warnings=corpus.warnings,
        notes="\n".join(corpus.notes),
        rows=by_id,
        texts={row.id: row.text for row in kept},
        labels={row.id: row.labels for row in kept},
        splits={row.id: row.split for row in kept},
        sizes=Counter(row.split for row in rows),
        drops={row.id: row.drop.reason for row in rows if row.drop},
    )
