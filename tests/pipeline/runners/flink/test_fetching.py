import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from soundshard.core.errors import SoundshardError
from soundshard.pipeline.runners.flink import jars

DELIVER = 'for last; do :; done; echo jar > "${last#*=}/runner.jar"'


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SOUNDSHARD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path))
    return tmp_path / "cache"


def install_maven(folder, script):
    (folder / "mvn").write_text(f"#!/bin/sh\nPATH={os.defpath}\n{script}\n")
    (folder / "mvn").chmod(0o755)


def test_missing_maven_is_explained(cache):
    with pytest.raises(SoundshardError, match=r"no mvn on PATH.*--flink_job_server_jar"):
        jars.beam_jars()


def test_a_fetch_that_fails_half_way_says_why_and_caches_nothing(cache, tmp_path):
    install_maven(tmp_path, f'{DELIVER}; echo "[ERROR] Connection reset"; exit 1')
    with pytest.raises(SoundshardError, match=r"(?s)Could not fetch.*Connection reset"):
        jars.beam_jars()
    assert list(cache.rglob("*.jar")) == []

    install_maven(tmp_path, DELIVER)
    assert [jar.name for jar in jars.beam_jars()] == ["runner.jar"]


def test_builds_that_start_together_fetch_once(cache, tmp_path):
    install_maven(tmp_path, f'echo call >> "{tmp_path}/calls"; sleep 0.2; {DELIVER}')
    with ThreadPoolExecutor(3) as threads:
        found = list(threads.map(lambda _: jars.beam_jars(), range(3)))
    assert found == [list(cache.rglob("runner.jar"))] * 3
    assert (tmp_path / "calls").read_text() == "call\n"


def test_a_cache_that_cannot_be_made_names_the_remedy(cache):
    cache.write_text("a file")
    with pytest.raises(SoundshardError, match="SOUNDSHARD_CACHE names another place"):
        jars.flink_jars()


def test_a_fetch_clears_up_after_a_killed_one_and_deletes_nothing_else(cache, tmp_path):
    install_maven(tmp_path, 'cp -R "$PWD" "$PWD-killed"; mkdir "$PWD-mine"; exit 1')
    with pytest.raises(SoundshardError):
        jars.beam_jars()
    (mine,) = cache.glob("*-mine")
    assert len(list(cache.glob("*.partial-*"))) == 2

    install_maven(tmp_path, DELIVER)
    jars.beam_jars()

    assert list(cache.glob("*.partial-*")) == [mine]
