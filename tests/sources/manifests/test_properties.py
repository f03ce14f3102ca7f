import csv
import gzip
import io
import json
import unicodedata

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fuzz.manifests import SEEDS, read_everything
from tests.sources.manifests.helpers import rows_of
from tests.sources.manifests.test_json_and_parquet import parquet

CELLS = st.text("ab é€,;|\t\"'\n#\\[0.", max_size=12).map(str.strip)
PATHS = st.sampled_from(["a.wav", "b.wav", "café (1)/é [2].wav"])
TABLES = st.lists(
    st.fixed_dictionaries({"path": PATHS, "text": CELLS, "speaker": CELLS}), min_size=1, max_size=5
)
ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])


def read_back(folder, content, encoding=None):
    rows = rows_of(folder, content, encoding=encoding if encoding == "cp1252" else None)
    assert not any(row.drop for row in rows)
    return [{"path": r.id, "text": r.text or "", "speaker": r.speaker or ""} for r in rows]


@settings(max_examples=400)
@given(
    table=TABLES,
    order=st.permutations(["path", "text", "speaker"]),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=ENCODINGS,
    pack=st.sampled_from([bytes, gzip.compress]),
)
def test_rows_in_any_dialect_read_back_the_same(
    folder, table, order, delimiter, quoting, ending, encoding, pack
):
    text = io.StringIO()
    writer = csv.DictWriter(text, order, delimiter=delimiter, quoting=quoting, lineterminator="\n")
    writer.writeheader()
    writer.writerows(table)
    content = pack(text.getvalue().replace("\n", ending).encode(encoding))
    assert read_back(folder, content, encoding) == table


@given(table=TABLES, encoding=ENCODINGS, escape=st.booleans(), indent=st.sampled_from([None, 1]))
def test_rows_in_json_and_parquet_read_back_the_same(folder, table, encoding, escape, indent):
    lines = "\n".join(json.dumps(row, ensure_ascii=escape) for row in table)
    array = json.dumps(table, ensure_ascii=escape, indent=indent)
    assert read_back(folder, lines.encode(encoding), encoding) == table
    assert read_back(folder, array.encode(encoding), encoding) == table
    assert read_back(folder, unicodedata.normalize("NFD", array)) == table
    assert read_back(folder, parquet({k: [row[k] for row in table] for k in table[0]})) == table


@settings(max_examples=300)
@given(
    seed=st.sampled_from(
        [b"", parquet({"path": ["a.wav"]}), gzip.compress(SEEDS[0], mtime=0), *SEEDS]
    ),
    edits=st.lists(
        st.tuples(st.integers(0, 400), st.integers(0, 4), st.binary(max_size=6)), max_size=4
    ),
)
def test_any_bytes_give_a_result_or_a_clear_error(folder, seed, edits):
    data = bytearray(seed)
    for position, removed, added in edits:
        start = position % (len(data) + 1)
        data[start : start + removed] = added
    read_everything(bytes(data), folder)
