import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from soundshard.core.errors import UsageError
from soundshard.pipeline import build
from soundshard.pipeline.cli.report import command
from soundshard.pipeline.report import write_report
from tests.dataset.reading.corpus import RATE, noise, row, write_corpus
from tests.pipeline.report.browser import chromium
from tests.storage.emulators import *  # noqa: F403

MARKUP = """</td></style>"'><script>document.title=1</script><img src=x onerror=alert(1)>&amp;"""
PLAYS = "e.play().then(() => (e.pause(), e.duration))"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as running:
        yield running


def report(folder, rows, **options):
    build([write_corpus(folder, rows)], folder / "out", seed=1, **options)
    write_report(folder / "out", str(folder / "report.html"))
    return folder / "report.html"


@pytest.fixture(scope="module")
def flawed(tmp_path_factory):
    """Six sound clips, and one with each fault that the report looks for."""
    square = np.tile(np.int16([32767, -32768, 0, 0]), 2000)
    rows = [
        *map(row, range(6)),
        {**row(6), "id": "loud", "samples": square},
        {**row(7), "id": "mute", "samples": np.zeros(8000, np.int16)},
        {**row(8), "id": "accented", "text": "café été"},
        {**row(9), "id": "rushed", "text": "a" * 40},
        {**row(10), "id": "gone", "samples": None},
        {**row(20), "id": "long", "samples": noise(40)},
        row(21),
    ]
    recipe = {
        "extends": "log-mel",
        "output": {"audio": "int16"},
        "text": {"symbols": list("abcdefghijklmnopqrstuvwxyz ")},
        "filter": {"max_seconds": 1},
    }
    folder = tmp_path_factory.mktemp("flawed")
    return report(folder, rows, recipe=recipe, max_rejects=1, num_shards=2)


def test_splits_classes_lengths_and_shards_are_counted(browser, flawed):
    browser.open(flawed)
    assert [cells[:2] + cells[3:6] for cells in browser.rows("#splits")] == [
        ["train", "10", "4", "0", "1"],
        ["test", "1", "1", "1", "0"],
    ]
    assert {cells[0]: int(cells[2]) + int(cells[3]) for cells in browser.rows("#classes")} == {
        "cat": 5,
        "dog": 3,
        "owl": 3,
    }
    tips = browser.each("#lengths figure", "[...e.querySelectorAll('[title]')].map(b => b.title)")
    assert [sum(int(tip.split(": ")[1]) for tip in chart) for chart in tips] == [11] * 4
    shards = {tip.split(":")[0] for tip in browser.each("#shards [title]", "e.title")}
    assert shards == {shard.name for shard in flawed.parent.glob("out/*.tfrecord")}


def test_each_fault_is_found_and_no_other(browser, flawed):
    browser.open(flawed)
    assert browser.each("#checks .badge") == ["1 record, 9.1%"] * 4
    assert browser.rows("#checks") == [
        ["loud", "train", "50.0%"],
        ["mute", "train", "all zeros"],
        ["é", "U+00E9 LATIN SMALL LETTER E WITH ACUTE", "3", "accented"],
        ["rushed", "train", "79 of 54"],
        # These fit their frames, but not a quarter of them.
        ["clip02", "train", "13 of 32"],
        ["clip01", "train", "10 of 29"],
        ["clip05", "train", "13 of 41"],
    ]


def test_dropped_rows_are_grouped_by_reason(browser, flawed):
    browser.open(flawed)
    ((reason, count, example),) = browser.rows("#rejected")
    assert (reason, count) == ("missing", "1")
    assert example.startswith("gone (")
    assert browser.rows("#filtered")[0][:2] == ["too_long", "1"]


def test_the_page_stands_alone_and_fits_a_phone(browser, flawed):
    browser.open(flawed)
    asked = [event["request"]["url"] for event in browser.seen("Network.requestWillBeSent")]
    assert [url for url in asked if not url.startswith("data:")] == [flawed.as_uri()]
    assert browser.seen("Log.entryAdded") == []
    assert all(browser.each("nav a", "!!document.querySelector(e.hash)"))
    phone = {"width": 380, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.call("Emulation.setDeviceMetricsOverride", **phone)
    assert browser.evaluate("document.documentElement.scrollWidth") <= 380
    browser.call("Emulation.clearDeviceMetricsOverride")


def test_markup_in_users_text_stays_text(browser, tmp_path):
    rows = [
        {**row(0), "id": f"i{MARKUP}", "text": f"t{MARKUP}", "speaker": f"s{MARKUP}"},
        {**row(1), "label": f"l{MARKUP}"},
        {**row(2), "label": f"r{MARKUP}"},
    ]
    (tmp_path / "labels.json").write_text(json.dumps({"cat": 0, f"l{MARKUP}": 1}))
    browser.open(report(tmp_path, rows, max_rejects=1, labels_map=tmp_path / "labels.json"))
    text = browser.evaluate("document.body.innerText")
    for mark in "itsl":
        assert f"{mark}{MARKUP}" in text
    assert "<script>document.title=1</script>" in browser.rows("#rejected")[0][2]
    assert browser.each("script, [onerror], img:not(article > img)") == []
    assert browser.evaluate("document.title") == "out: soundshard report"


def test_real_samples_are_drawn_and_play_with_their_text(browser, corpora, tmp_path):
    source = corpora / "librispeech/LibriSpeech/train-clean-5"
    build([source], tmp_path / "out", limit=10, seed=1)
    write_report(tmp_path / "out", str(tmp_path / "report.html"))
    browser.open(tmp_path / "report.html")
    ids = browser.each("article h3")
    assert len(set(ids)) == 6
    seconds = [soundfile.info(next(source.rglob(f"{id_}.flac"))).duration for id_ in ids]
    assert browser.each("audio", PLAYS) == pytest.approx(np.minimum(seconds, 15), abs=0.01)
    assert all(browser.each("article img", "e.naturalWidth > 100"))
    transcripts = "".join(file.read_text() for file in source.rglob("*.trans.txt"))
    for id_, text in zip(ids, browser.each("blockquote"), strict=True):
        assert f"{id_} {text}\n" in transcripts


@pytest.mark.parametrize(
    ("recipe", "seconds", "texts"),
    [
        ("log-mel", [], ["ONE"]),
        ("las", [], ["ONE<EOS>"]),
        ("audax", [1], []),
        ("wav2vec2", [len(noise(0)) / RATE], ["ONE"]),
    ],
)
def test_a_sample_has_a_player_and_text_only_where_stored(
    browser, tmp_path, recipe, seconds, texts
):
    page = report(tmp_path, [{**row(0), "text": "ONE"}], recipe=recipe)
    (tmp_path / "0.wav").unlink()
    browser.open(Path(write_report(tmp_path / "out", str(page))))
    assert browser.each("audio", PLAYS) == pytest.approx(seconds, abs=0.01)
    assert browser.each("article img", "e.naturalWidth > 0") == [True]
    assert browser.each("blockquote") == texts


def test_features_are_played_from_their_source_and_a_decoders_tokens_are_not_judged_for_ctc(
    browser, tmp_path
):
    rows = [{**row(20), "text": "A" * 99, "offset": 0.25, "duration": 0.5}]
    browser.open(report(tmp_path, rows, recipe="las"))
    assert browser.each("audio", PLAYS) == pytest.approx([0.5], abs=0.01)
    assert "CTC" not in browser.evaluate("document.body.innerText")


def test_the_fastest_and_slowest_transcripts_are_shown(browser, flawed):
    browser.open(flawed)
    rows = browser.rows("#transcripts")
    assert rows[0] == ["rushed", "train", "75.3", "a" * 40]
    assert (len(rows), rows[-1]) == (10, ["clip21", "test", "3.3", "one"])


def test_precomputed_arrays_have_a_report_too(browser, golden, tmp_path):
    build([golden / "npz/input"], tmp_path / "out")
    write_report(tmp_path / "out", str(tmp_path / "report.html"))
    browser.open(tmp_path / "report.html")
    assert browser.each("article img", "e.naturalWidth > 0") == [True] * 3


def test_only_the_samples_are_read_from_the_shards(flawed, bucket, tmp_path):
    url = bucket.upload(flawed.parent / "out", "out")
    bucket.proxy.reset()
    write_report(url, str(tmp_path / "report.html"))
    assert (tmp_path / "report.html").read_bytes() == flawed.read_bytes()
    assert sum(".tfrecord" in exchange.target for exchange in bucket.proxy.log) == 4


def test_the_page_goes_to_the_working_folder_and_never_over_the_dataset(
    flawed, tmp_path, monkeypatch
):
    out = shutil.copytree(flawed.parent / "out", tmp_path / "data" / "birds")
    before = sorted(out.rglob("*"))
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(command, ["data/birds/"], catch_exceptions=False)
    assert result.output == f"{tmp_path / 'birds-report.html'}\n"
    assert (tmp_path / "birds-report.html").read_text().startswith("<!doctype html>")
    assert sorted(out.rglob("*")) == before
    with pytest.raises(UsageError, match="part of the dataset"):
        write_report(out, "data/birds/dataset.json")


def test_under_its_default_name_a_report_replaces_only_an_earlier_report(
    flawed, tmp_path, monkeypatch
):
    out, page = flawed.parent / "out", tmp_path / "out-report.html"
    monkeypatch.chdir(tmp_path)
    mine = "<!doctype html>\n<title>My notes on the soundshard report</title>"
    page.write_text(mine)
    with pytest.raises(UsageError, match=r"out-report\.html exists.*-o"):
        write_report(out)
    assert page.read_text() == mine

    write_report(out, str(page))
    page.write_bytes(page.read_bytes().replace(b"<h1>out", b"<h1>last night's"))
    write_report(out)
    assert page.read_bytes() == flawed.read_bytes()
