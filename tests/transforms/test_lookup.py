import subprocess
import sys
from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from soundshard.transforms.work.lookup import Lookup

KEYS = st.sampled_from([-(2**63), -1, 0, 1, 2, 2**63 - 1])


@given(st.lists(st.tuples(KEYS, st.text())), KEYS)
def test_a_key_gives_its_values_in_the_order_in_which_they_came(pairs, asked):
    lookup, expected = Lookup(str), defaultdict(list)
    for key, value in pairs:
        lookup.add(key, value)
        expected[key].append(value)
    assert lookup[asked] == expected[asked]
    assert list(lookup.repeated_keys()) == sorted(key for key in expected if expected[key][1:])


def test_a_value_that_comes_too_late_is_not_lost_silently():
    lookup = Lookup(str)
    assert lookup[1] == []
    with pytest.raises(AttributeError):
        lookup.add(1, "late")


def test_building_and_reading_work_where_sqlite_does_not_load(corpus, out):
    program = f"""
import sys
sys.modules["sqlite3"] = None
from soundshard.pipeline import build, read
for _ in range(2):
    built = build("{corpus.manifest}", "{out}", overrides={{"filter.duplicates": "drop"}})
print(built.counts.reused == len(read("{out}", "train")) > 0)
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ran.stdout == "True\n", ran.stderr
