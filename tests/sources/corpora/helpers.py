from collections import Counter
from types import SimpleNamespace

from soundshard.sources import SourceOptions, open_source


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
        notes="\n".join(corpus.notes),
        rows=by_id,
        texts={row.id: row.text for row in kept},
        labels={row.id: row.labels for row in kept},
        splits={row.id: row.split for row in kept},
        sizes=Counter(row.split for row in rows),
        drops={row.id: row.drop.reason for row in rows if row.drop},
    )
