import pytest

from soundshard.pipeline import beam_internals
from soundshard.pipeline.beam_internals import Internal, missing


@pytest.mark.parametrize("group", [name for name in dir(beam_internals) if name.startswith("FOR_")])
def test_the_installed_beam_has_every_private_part_that_we_use(group):
    assert missing(getattr(beam_internals, group)) == []


def test_a_part_that_is_gone_or_changed_is_named():
    internals = [
        Internal("no_such_module:thing"),
        Internal("pipeline:Pipeline.gone"),
        Internal("pipeline:Pipeline.__init__", ("local_tempdir", "renamed")),
    ]

    assert missing(internals) == ["thing", "Pipeline.gone", "renamed in Pipeline.__init__"]
