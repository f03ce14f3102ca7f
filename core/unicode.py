"""Unicode normalisation.

macOS writes an accented letter as two characters, and most other systems write it as one.
"""

import unicodedata


def nfc(text: str) -> str:
    """The composed form, in which names and transcripts are compared."""
    return unicodedata.normalize("NFC", text)
