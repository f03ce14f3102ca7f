import pytest
from pydantic import ValidationError

from soundshard.configs.text import Text
from soundshard.processing.text import normalizer, vocabulary_files
from tests.processing.text.helpers import supplied, untouched


def test_plain_text_is_stored_exactly_as_it_is():
    raw = " Cafe\u0301,  <b>\tNA\n"
    assert normalizer(Text())(raw) == raw
    assert supplied(Text())(raw) == (raw, None, "")


@pytest.mark.parametrize("kind", ["none", "plain"])
def test_text_without_tokens_saves_no_files(kind):
    assert vocabulary_files(Text(kind=kind), untouched(), None) == {}


@pytest.mark.parametrize(
    ("rules", "raw", "text", "lost"),
    [
        (["lower", "trim"], " A  B ", "a  b", ""),
        (["collapse-spaces", "upper"], " a \t\u00a0b\n", "A B", ""),
        (["nfkc"], "ﬁ①", "fi1", ""),
        (["lower", {"delete": "[^a-z]"}], "Ab, 77 É!", "ab", "77é"),
        ([{"delete": "[^a-z]"}, "lower"], "Ab", "b", "A"),
        ([{"delete": "[^a-z]"}], "cafe\u0301", "caf", "é"),
        ([{"delete": r"\W"}], "कि", "क", "ि"),
        ([{"delete": r"(\d)+"}], "a12", "a", "12"),
        ([{"delete": "-"}], "e-\u0301", "é", ""),
        ([{"replace": "[^a-z]", "by": " "}], "a-1", "a  ", "1"),
        ([{"replace": "ß", "by": "ss"}], "maß", "mass", ""),
        ([{"replace": "/", "by": r"\1"}], "a/b", r"a\1b", ""),
    ],
)
def test_rules_apply_in_order_and_lost_letters_are_counted(rules, raw, text, lost):
    settings = Text(normalize=rules)
    assert normalizer(settings)(raw) == text
    assert supplied(settings)(raw) == (text, None, lost)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"normalize": ["lowercase"]}, "a rule is one of lower, upper"),
        ({"normalize": [{"delete": "["}]}, "not a regular expression"),
        ({"normalize": [{"replace": "a"}]}, "by"),
        ({"kind": "plain", "vocabulary": "v.json"}, "set text.kind"),
    ],
)
def test_a_mistake_in_the_settings_gets_one_message(keys, message):
    with pytest.raises(ValidationError, match=message) as raised:
        Text(**keys)
    assert raised.value.error_count() == 1
