import copy

from apache_beam.options.pipeline_options import DirectOptions

from soundshard.pipeline.runners.cached_options import CachedOptions


def test_a_change_shows_in_all_options_but_not_in_a_copy():
    options = CachedOptions(["--direct_num_workers=2"])
    view = options.view_as(DirectOptions)
    copied = copy.deepcopy(options)

    view.direct_num_workers = 3

    assert options.view_as(DirectOptions) is view
    assert options.get_all_options()["direct_num_workers"] == 3
    assert copied.view_as(DirectOptions).direct_num_workers == 2
