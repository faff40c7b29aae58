"""Labels, such as genres and occupations, that people spell in more than one way."""

import unicodedata
from collections.abc import Mapping


def label_key(label: str) -> str:
    """The same for `Comedy`, `COMEDY` and `Comedy.`."""
    words = unicodedata.normalize("NFKC", label).casefold().replace("\u2019", "'").split()
    return " ".join(words).removesuffix(".")


def usual_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """For each label, the commonest of its spellings. A tie goes to the plainest, in any order of rows."""

    def rank(label: str) -> tuple[int, bool, int, bool, str]:
        return -counts[label], not label.isascii(), len(label), not label.istitle(), label

    usual: dict[str, str] = {}
    for label in sorted(counts, key=rank):
        usual.setdefault(label_key(label), label)
    return {label: usual[label_key(label)] for label in counts}
