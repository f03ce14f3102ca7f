"""Files are found where a manifest means them, or the advice finds them."""

from tests.sources.corpora.helpers import make
from tests.sources.manifests.gathering import WARM, fields, gather
from tests.sources.manifests.helpers import rows_of


def test_paths_on_a_windows_drive_are_read_once_they_are_relative_to_the_audio_root(here):
    (row,) = rows_of(here, "path\nD:\\clips\\a.wav\n")
    assert "Make the paths relative, and pass --audio-root" in row.drop.message
    make(here, {"far/clips/a.wav": "", "m.csv": "path\nclips\\a.wav\n"})
    assert fields(gather("m.csv", audio_root="far"), "path") == [(f"{here}/far/clips/a.wav",)]


def test_bare_names_are_found_in_the_folders_below_unless_they_repeat(here):
    make(here / "c", ["audio/1/x.wav", "audio/2/y.wav", "audio/1/z.wav", "audio/2/z.wav"])
    make(here / "c", {"meta/m.tsv": f"x1\t{WARM}\n", "meta/m.csv": "file\nx.wav\ny\nz.wav\n"})
    gathered = gather("c/meta/m.csv")
    x, y, z = gathered.rows
    assert (x.path, y.path) == (f"{here}/c/audio/1/x.wav", f"{here}/c/audio/2/y.wav")
    assert "Several files" in z.drop.message
    make(here / "c", ["audio/1/x1.wav"])
    assert fields(gather("c/meta/m.tsv", columns={"path": "1", "text": "2"}), "id", "text") == [
        ("x1", WARM)
    ]


def test_a_name_that_begins_with_a_space_is_found_and_wins_over_its_twin(here):
    make(here, {" gate.wav": "", " a.wav": "", "m.csv": "path,text\n gate.wav,x\n a.wav,y\n"})
    assert fields(gather("m.csv"), "path") == [(f"{here}/ gate.wav",), (f"{here}/ a.wav",)]
