import gzip
import io
import tarfile
import unicodedata
import zipfile

import pytest

from soundshard.core.errors import SoundshardError, UsageError
from soundshard.dataset.records import framing
from soundshard.sources.corpus import SourceOptions
from soundshard.sources.manifest import open_manifest
from tests.sources.manifests.helpers import opened, rows_of, touch

PLAIN = 'path,label,text\na.wav,"dog,rain","Yes, ""sir"""\ncafé (1)/é [2].wav,café,Ça va\n'
ROWS = [("a.wav", ("dog", "rain"), 'Yes, "sir"'), ("café (1)/é [2].wav", ("café",), "Ça va")]
SEMICOLONS = 'path;label;text\na.wav;dog,rain;"Yes, ""sir"""\ncafé (1)/é [2].wav;café;Ça va\n'
FORMS = {
    "plain": PLAIN,
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "pipes": SEMICOLONS.replace(";", "|"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "title": "Audio, file list; spring\nFile\n\n,,\n" + PLAIN,
    "title that names a file": "Cut from tape.wav\n" + PLAIN,
    "blank rows": PLAIN.replace("\n", "\n\n,,\n  \n"),
    "comments": PLAIN.replace("\n", "\n# checked\n"),
    "code fence": f"```csv\n{PLAIN}```\n",
    "commented header": "# " + PLAIN,
    "trailing separators": PLAIN.replace("\n", ",,\n"),
    "trailing separators below the header": PLAIN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "header case": PLAIN.replace("path,label,text", " File Name ,LABELS, Transcript"),
    "spaces": PLAIN.replace('v,"dog,rain",', 'v , " dog , rain " , '),
    "pandas index": ",".join(["", PLAIN]).replace("\na.", "\n0,a.").replace("\nc", "\n1,c"),
    "backslashed quotes": PLAIN.replace('""sir""', '\\"sir\\"'),
    "printed list": PLAIN.replace("dog,rain", "['dog', 'rain']"),
    "windows paths": PLAIN.replace("/", "\\").replace("a.wav", ".\\a.wav"),
    "decomposed": unicodedata.normalize("NFD", PLAIN),
    "joined files": PLAIN.replace("\ncafé", "\n\ufeffpath,label,text\ncafé"),
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "no last newline": PLAIN.rstrip(),
    "gzip": gzip.compress(PLAIN.encode("utf-16")),
    **{name: PLAIN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be")},
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_gives_the_same_rows_however_it_was_saved(folder, form):
    rows = rows_of(folder, FORMS[form])
    assert [(row.id, row.labels, row.text) for row in rows] == ROWS
    assert [(row.drop, row.size) for row in rows] == [(None, 5)] * 2


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("order", [1, -1])
def test_a_lone_quote_never_swallows_rows(folder, delimiter, order):
    table = [("path", "text"), ("a.wav", '"Go on'), ("b.wav", "and on"), ("c.wav", 'and stop."')]
    rows = rows_of(folder, "\n".join(delimiter.join(cells[::order]) for cells in table))
    assert [(row.id, row.text) for row in rows] == table[1:]


def test_a_quoted_newline_stays_in_its_cell_and_later_rows_keep_their_lines(folder):
    rows = rows_of(folder, 'path,text\r\na.wav,"one, two\r\n\r\nthree, ""4"""\r\nb.wav,x\r\n')
    assert [(row.origin, row.text) for row in rows] == [
        ("m.csv:2", 'one, two\n\nthree, "4"'),
        ("m.csv:5", "x"),
    ]


def test_quotations_keep_their_quotes_in_a_file_written_without_quoting(folder):
    rows = rows_of(folder, 'path\ttext\na.wav\t"Go."\nb.wav\tHe said "go" twice\n')
    assert [row.text for row in rows] == ['"Go."', 'He said "go" twice']


def test_cells_stay_text(folder):
    words = ["007", "NA", "null", "1e5", "TRUE", "1.0"]
    rows = rows_of(
        folder, "path,id,label,text,speaker\n" + "".join(f"a.wav{f',{w}' * 4}\n" for w in words)
    )
    assert [(r.id, r.labels, r.text, r.speaker) for r in rows] == [(w, (w,), w, w) for w in words]


@pytest.mark.parametrize("row", ["b.wav,Well, yes,ann", "b.wav,Well, yes,", "b.wav,Well,yes,"])
def test_a_row_with_more_cells_than_the_header_is_rejected(folder, row):
    first, bad, last = rows_of(folder, f"path,text,speaker\na.wav,x,\n{row}\nc.wav,y,bob\n")
    assert (first.drop, last.drop) == (None, None)
    assert (bad.origin, bad.drop.reason, bad.path) == ("m.csv:3", "bad_row", f"{folder}/b.wav")


def test_short_rows_are_padded_and_counted(folder):
    corpus = opened(folder, "path,text,speaker\na.wav,x\n")
    assert [(row.text, row.speaker, row.drop) for row in corpus.rows] == [("x", None, None)]
    assert "fewer cells than the header: 1, the first at line 2" in " ".join(corpus.notes)


def test_every_faulty_row_is_reported_with_its_line(folder):
    rows = rows_of(folder, "path,channel\n,0\na.wav,left\nz.wav,0\nftp://x/a.wav,\nb.wav,1.0\n")
    assert [(row.origin, row.drop and row.drop.reason) for row in rows] == [
        ("m.csv:2", "bad_row"),
        ("m.csv:3", "bad_row"),
        ("m.csv:4", "missing"),
        ("m.csv:5", "bad_row"),
        ("m.csv:6", None),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "a.wav\nx, y; z.wav\n",
        "path\na.wav\nx, y; z.wav\n",
        'My clips\n\n"a.wav"\n"x, y; z.wav"\n',
        'a.wav,,\n"x, y; z.wav",,\n',
    ],
)
def test_a_plain_list_may_have_separators_in_its_names(folder, content):
    touch(folder, "x, y; z.wav")
    rows = rows_of(folder, content)
    assert [(row.id, row.drop) for row in rows] == [("a.wav", None), ("x, y; z.wav", None)]


@pytest.mark.parametrize(
    ("content", "advice", "options"),
    [
        ("clip,label\na.wav,dog\n", "--column path=NAME", {"columns": {"path": "Clip"}}),
        ("Audio\nclip,label\na.wav,dog\n", "--column path=NAME", {"columns": {"path": "clip"}}),
        ("label,clip\ndog,a.wav\n", "--column path=NAME", {"columns": {"path": "clip"}}),
        ("a.wav,dog\n", "--column path=1", {"columns": {"path": "1", "label": "2"}}),
        ("a.wav|dog|Hi\n", "--column path=1", {"columns": {"path": "1", "label": "2"}}),
        ("path,label,label\na.wav,x,dog\n", "--column label=3", {"columns": {"label": "3"}}),
        ("path,class,tag\na.wav,x,dog\n", "--column label=tag", {"columns": {"labels": "tag"}}),
        ("path label\na.wav dog\n", "--delimiter", {"delimiter": "space"}),
        (
            "path,label,onset,offset\na.wav,dog,1,2\n",
            "--column offset=onset --column end=offset",
            {"columns": {"offset": "onset", "end": "offset"}},
        ),
        ("path,label,x\na.wav,dog,café\n".encode("cp850"), "--encoding", {"encoding": "cp850"}),
    ],
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(folder, content, advice, options):
    with pytest.raises(SoundshardError, match=advice):
        rows_of(folder, content)
    (row,) = rows_of(folder, content, **options)
    assert (row.path, row.labels, row.drop) == (f"{folder}/a.wav", ("dog",), None)


def test_a_path_with_an_unusual_extension_is_not_taken_for_a_title(folder):
    touch(folder, "first.voc")
    assert [row.id for row in rows_of(folder, "Clips\nfirst.voc\na.wav\n")] == [
        "first.voc",
        "a.wav",
    ]


def test_a_pipe_separated_list_without_a_header_says_how_it_was_read(folder):
    corpus = opened(folder, 'a.wav|Yes, sir\nb.wav|"Go."\n')
    assert [row.text for row in corpus.rows] == ["Yes, sir", '"Go."']
    assert "read as path|text" in corpus.notes[0]


def test_columns_can_be_numbered_when_the_path_comes_last(folder):
    (row,) = rows_of(folder, "dog,a.wav\n", columns={"path": "2", "label": "1"})
    assert (row.id, row.labels) == ("a.wav", ("dog",))


def test_only_wanted_columns_are_kept_and_the_rest_are_noted(folder):
    content = "path,Home Town,age,split\na.wav,Oslo,30, dev \n"
    corpus = opened(folder, content, wanted_columns=("home_town",))
    assert [(row.columns, row.split) for row in corpus.rows] == [({"home_town": "Oslo"}, "dev")]
    assert 'not used: "age".' in corpus.notes[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"wanted_columns": ("acent",)}, 'no column "acent".*Closest: "accent"'),
        ({"columns": {"speaker": "acent"}}, 'no column "acent" for --column speaker'),
        ({"columns": {"lable": "accent"}}, 'Closest: "label"'),
        ({"delimiter": "::"}, "one character"),
        ({"encoding": "hex"}, "not a known encoding"),
    ],
)
def test_a_wrong_flag_is_a_usage_error(folder, options, message):
    with pytest.raises(UsageError, match=message):
        opened(folder, "path,accent\na.wav,x\n", **options)


def test_archives_and_other_files_that_are_no_manifest_say_what_to_do(folder):
    zipped, tarred = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        archive.writestr("a.wav", "")
    with tarfile.open(fileobj=tarred, mode="w:gz") as archive:
        archive.add(folder / "a.wav", "a.wav")
    for content, message in [
        (zipped.getvalue(), "Extract it"),
        (tarred.getvalue(), "Extract it"),
        (b"PK\3\4....[Content_Types].xml", "Save it as CSV"),
        (b"RIFF\0\0\0\0WAVE", "is audio"),
        (b"".join(framing.frame(b"x", framing.checksum(b"x"))), "is a TFRecord file"),
        (gzip.compress(PLAIN.encode())[:-9], "cut-off gzip"),
        (b" \n\n", "is empty"),
    ]:
        with pytest.raises(SoundshardError, match=message):
            rows_of(folder, content)


def test_a_common_voice_table_can_be_named_directly(corpora):
    path = corpora / "common_voice/en/validated.tsv"
    rows = list(open_manifest(str(path), SourceOptions()).rows)
    assert [row.drop for row in rows] == [None] * 100
    assert 'He saw cinema as "plastic art in motion".' in [row.text for row in rows]


def test_ljspeech_metadata_can_be_named_directly_and_gives_the_normalised_text(corpora):
    rows = list(open_manifest(str(corpora / "ljspeech/metadata.csv"), SourceOptions()).rows)
    assert [(row.id, row.drop) for row in rows] == [(f"LJ001-000{n}", None) for n in range(1, 9)]
    assert rows[6].text.endswith('"forty-two line Bible" of about fourteen fifty-five,')
