"""Count the manifests in legacy code pages that are read rightly, refused, or read wrongly.

    python benchmarks/code_pages.py [--seed 0] [--locales /usr/share/locale] [--thresholds 0.07]

The texts are the translations that are installed on this machine, so the counts differ a little
between machines. To measure another release, run this script with that release's Python.
"""

import argparse
import contextlib
import gettext
import random
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

try:
    from soundshard.core import errors, textfile
except ImportError:  # earlier releases have them elsewhere
    from soundshard.configs import errors, textfile

WESTERN = ["cp1252", "cp1252", "cp850", "mac-roman"]
CENTRAL = ["cp1250", "iso8859-2"]
CODE_PAGES = {
    **dict.fromkeys(["de", "fr", "es", "it", "pt", "sv", "da", "fi"], WESTERN),
    **dict.fromkeys(["pl", "cs", "hu", "hr"], CENTRAL),
    "tr": ["cp1254"],
    "lt": ["cp1257"],
    "et": ["cp1257"],
    "ru": ["cp1251", "koi8-r", "cp866"],
    "uk": ["cp1251", "koi8-u"],
    "bg": ["cp1251"],
    "el": ["cp1253", "iso8859-7"],
    "he": ["cp1255"],
    "ar": ["cp1256"],
    "th": ["cp874"],
    "ja": ["cp932", "euc-jp"],
    "ko": ["cp949"],
    "zh_CN": ["gbk"],
    "zh_TW": ["big5"],
}
# The rows of a manifest, and whether each has a single word or a sentence.
SIZES = {
    "1 word": (1, True),
    "5 words": (5, True),
    "1 sentence": (1, False),
    "3 sentences": (3, False),
    "10 sentences": (10, False),
    "100 sentences": (100, False),
}
MANIFESTS_OF_EACH_SIZE = 20
NOT_PROSE = re.compile(r"[%_<>{}\[\]/\\=|&$@*`\"\t\n\d]|--")


class Manifest(NamedTuple):
    size: str
    code_page: str
    text: str


def sentences_of(folder: Path) -> list[str]:
    """Translated messages that read like prose. Lists of countries and languages are left out."""
    found = set()
    for path in sorted(folder.glob("LC_MESSAGES/*.mo")):
        if path.name.startswith("iso"):
            continue
        with path.open("rb") as file, contextlib.suppress(OSError, ValueError, LookupError):
            for english, text in gettext.GNUTranslations(file)._catalog.items():
                is_translated = text != english and len(english) >= 20
                if is_translated and 0 < len(text) < 160 and not NOT_PROSE.search(text):
                    found.add(text.strip())
    return sorted(found)


def fits(text: str, code_page: str) -> bool:
    return text.encode(code_page, "replace").decode(code_page) == text


def manifests(locales: Path, seed: int) -> Iterator[Manifest]:
    """Each has at least one character that is not ASCII."""
    choose = random.Random(seed)
    for language, code_pages in CODE_PAGES.items():
        everything = sentences_of(locales / language)
        usable = {page: [s for s in everything if fits(s, page)] for page in set(code_pages)}
        if any(all(map(str.isascii, sentences)) for sentences in usable.values()):
            raise SystemExit(f"{locales / language} has too few translations.")
        for size, (rows, is_one_word) in SIZES.items():
            for number in range(MANIFESTS_OF_EACH_SIZE):
                code_page = code_pages[number % len(code_pages)]
                text = ""
                while text.isascii():
                    cells = choose.choices(usable[code_page], k=rows)
                    if is_one_word:
                        cells = [choose.choice(re.findall(r"\w{1,12}", c) or [c]) for c in cells]
                    lines = [f'clips/{n:04}.wav,"{cell}"\n' for n, cell in enumerate(cells)]
                    text = "path,text\n" + "".join(lines)
                yield Manifest(size, code_page, text)


def outcome(manifest: Manifest) -> str:
    try:
        text = textfile.decode_text(manifest.text.encode(manifest.code_page), "clips.csv")
    except errors.SoundshardError:
        return "refused"
    return "right" if text == manifest.text else "wrong"


def report(name: str, outcomes: list[str]) -> None:
    counts = Counter(outcomes)
    print(f"{name:>14}:", ", ".join(f"{counts[o]:5,} {o}" for o in ("right", "refused", "wrong")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--locales", type=Path, default=Path("/usr/share/locale"))
    parser.add_argument("--thresholds", type=float, nargs="+", default=[], help="others to try")
    arguments = parser.parse_args()
    generated = list(manifests(arguments.locales, arguments.seed))
    outcomes = [(manifest.size, outcome(manifest)) for manifest in generated]
    for size in SIZES:
        report(size, [result for its_size, result in outcomes if its_size == size])
    report("all", [result for _, result in outcomes])
    for threshold in arguments.thresholds:
        textfile.MIN_CONFIDENCE = threshold
        report(f"at {threshold}", [outcome(manifest) for manifest in generated])


if __name__ == "__main__":
    main()
