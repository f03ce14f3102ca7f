import pytest

from soundshard.core.errors import SoundshardError
from soundshard.sources.labels import derive_label_map, label_splitter, read_id_list, read_label_map
from tests.sources.manifests.helpers import save

MAPS = [
    '{"no": 0, "Car, passing": 1, "café": 2}',
    '{"2": "caf\\u00e9", "0": "no", "1": "Car, passing"}',
    '{"id2label": {"0": "no", "1": "Car, passing", "2": "café"}, "layers": [1]}',
    '["no", " Car, passing ", "cafe\u0301"]',
    '[{"id": 1, "name": "Car, passing"}, {"id": 0, "name": "no"}, {"id": 2, "name": "café"}]',
    "no: 0\nCar, passing: 1\ncafé: 2\n",
    "- no\n- Car, passing\n- café\n",
    "labels:\n  - no\n  - Car, passing\n  - café\n",
    "no\r\nCar,\xa0passing\r\n\r\ncafé\r\n",
    'no,0\n"Car, passing",1\ncafé,2\n',
    "0,no\n1,Car, passing\n2,café\n",
    "Our classes\n\nID;Label;\n0;no;\n1;Car, passing;\n2;café;\n",
    "sound\tcode\nno\t0\nCar, passing\t1\ncafé\t2\n",
    "no 0\nCar, passing 1\ncafé 2\n",
    'index,mid,display_name\n0,/m/1,"no"\n1,/m/2,"Car, passing"\n2,/m/3,"café"\n',
]


@pytest.mark.parametrize("content", MAPS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_label_map_is_the_same_however_it_was_saved(tmp_path, content, encoding):
    path = save(tmp_path / "map.txt", content.encode(encoding))
    assert read_label_map(path) == {"no": 0, "Car, passing": 1, "café": 2}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('{"7": 0, "007": 1}', {"7": 0, "007": 1}),
        ("7\n007\n", {"7": 0, "007": 1}),
        ("id,name\n0,7\n1,3\n", {"7": 0, "3": 1}),
        ("Boeing 747\nAirbus 320\n", {"Boeing 747": 0, "Airbus 320": 1}),
        ("[noise]\nnull\n", {"[noise]": 0, "null": 1}),
    ],
)
def test_names_that_look_like_something_else_stay_names(tmp_path, content, expected):
    assert read_label_map(save(tmp_path / "map.txt", content)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 0,\n"a": 1}', 'map.txt:2: "a" is given twice'),
        ("a\nb\na\n", 'map.txt:3: "a" is given twice, first at map.txt:1'),
        ("a,0\nb,0\nc,-1\n", r'(?s):2: "b" and "a" both have the id 0.*:3: "c" has the id -1'),
        ('{"a": 0.5}', "is no integer"),
        ("1,0\n2,1\n", "either column"),
        ("label\ndog\n", "could be a header"),
        ("", "holds no labels"),
    ],
)
def test_a_faulty_label_map_is_explained(tmp_path, content, message):
    with pytest.raises(SoundshardError, match=message):
        read_label_map(save(tmp_path / "map.txt", content))


@pytest.mark.parametrize(
    ("separator", "cell", "labels"),
    [
        (",", " rain , dog,,rain", ("rain", "dog", "rain")),
        (",", "Car, passing", ("Car, passing",)),
        (",", "dog,Car, passing,Car", ("dog", "Car, passing", "Car")),
        (" ", "dog  cafe\u0301", ("dog", "café")),
        ("", "a,b", ("a,b",)),
        (",", " ", ()),
    ],
)
def test_cells_split_in_order_but_never_within_a_known_label(separator, cell, labels):
    assert label_splitter(separator, ["Car", "Car, passing", "dog"])(cell) == labels


def test_derived_ids_are_sorted_and_published_ones_never_change():
    assert derive_label_map(["b", "a", "b"], None) == {"a": 0, "b": 1}
    assert derive_label_map(["c", "a", "m"], {"m": 0, "z": 4}) == {"m": 0, "z": 4, "a": 5, "c": 6}


def test_an_id_list_has_one_entry_a_line(tmp_path):
    path = save(tmp_path / "ids.txt", " a, b.wav \r\n\r\ne\u0301.wav".encode("utf-16"))
    assert read_id_list(path) == {"a, b.wav", "é.wav"}
