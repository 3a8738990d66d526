"""One text as strings are sought in it: without white space, in one normal form, and with its words' edges known."""

import re
import unicodedata
from collections.abc import Sequence

from seqeval_cli.lazy import lazy

# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han part no words, and Hangul joins its particles to them.
_UNSPACED = (
    "\u0e00-\u0fff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u1950-\u19ff\u1a20-\u1aaf\u1b00-\u1b7f\u2e80-\u2fdf"
    "\u3005-\u3007\u3021-\u31ff\u3400-\u4dbf\u4e00-\ua4cf\ua960-\ua9ff\uaa60-\uaadf\uac00-\ud7ff\uf900-\ufaff"
    "\uff66-\uffdc\U00020000-\U0003ffff"
)
_OF_EMOJI = "\ufe0e\ufe0f\u20e3"  # marks that belong to no word
_is_unspaced = re.compile(f"[{_UNSPACED}]").match
_WORD = re.compile(f"[^\\W_{_UNSPACED}](?:[^\\W_{_UNSPACED}]|[\u0300-\u036f])*|\\S")
_SOLID = re.compile(r"\S+")


def words_of(text: str) -> list[tuple[int, int]]:
    """List the start and end of each word. Punctuation, and each character of a script without spaces, is one."""
    return [found.span() for found in _WORD.finditer(text)]


def _is_letter(character: str) -> bool:
    is_mark = unicodedata.category(character)[0] == "M" and character not in _OF_EMOJI
    return (character.isalnum() or is_mark) and not _is_unspaced(character)


def inside_word(text: str, position: int) -> bool:
    """Tell whether a position lies between two letters or digits of a script that parts its words."""
    return 0 < position < len(text) and _is_letter(text[position - 1]) and _is_letter(text[position])


def folded(string: str, ignore_case: bool) -> str:
    """Spell a string so that those that compare equal are equal. It is decomposed, which goes letter by letter."""
    solid = "".join(string.split())
    if solid.isascii():
        return solid.lower() if ignore_case else solid
    solid = unicodedata.normalize("NFD", solid)
    return unicodedata.normalize("NFD", solid.casefold()) if ignore_case else solid


class FoldedText:
    """A text as `folded` spells it, and the way back to the text's own positions."""

    def __init__(self, text: str, ignore_case: bool) -> None:
        self.text, self.ignore_case = text, ignore_case
        self.folded = folded(text, ignore_case)

    @lazy
    def _origins(self) -> Sequence[int]:
        """The position in the text that each folded character comes from."""
        solid = [at for found in _SOLID.finditer(self.text) for at in range(*found.span())]
        if len(solid) == len(self.folded):
            return solid
        sizes = {character: len(folded(character, self.ignore_case)) for character in set(self.text)}
        return [at for at in solid for _ in range(sizes[self.text[at]])]

    def extent(self, start: int, end: int) -> tuple[int, int] | None:
        """Give the place of a folded range in the text, or None if it cuts a character or a word."""
        origins = self._origins
        first, last = origins[start], origins[end - 1]
        if (start and origins[start - 1] == first) or (end < len(origins) and origins[end] == last):
            return None
        return None if inside_word(self.text, first) or inside_word(self.text, last + 1) else (first, last + 1)
