"""Unicode normalisation.

macOS writes an accented letter as two characters, and most other systems write it as one.
"""

import unicodedata


def nfc(text: str) -> str:
    """The composed form, in which names and transcripts are compared."""
    return unicodedata.normalize("NFC", text)


def letters_and_digits(name: str) -> str:
    """For comparing names without regard to case, spaces or punctuation."""
    return "".join(filter(str.isalnum, name.casefold()))
