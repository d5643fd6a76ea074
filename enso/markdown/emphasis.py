"""Deciding whether asterisks, underscores and tildes are emphasis or part of the text.

CommonMark finds emphasis in `5*6*7` and `__init__`, and none in `**提醒：**明天`. Where these rules
cannot tell, they leave the characters in: a stray asterisk does less harm than a missing one.
"""

import re
import unicodedata

from attrs import frozen

# What follows the asterisks of a file pattern (**/*.py, **/build/**) or a mask (***-**-1234).
_PATTERN_OR_MASK = re.compile(r"/\*(?!\*)|/[^\s*]*/\*|[-.:_]+\*")
_AFTER_A_NAME = re.compile(r"(?<=\w_)")  # As in __len__*2.
_FILE_EXTENSION = re.compile(r"\.[A-Za-z0-9]")
_ENDS_A_PHRASE = ",;)]}，。、；：！？）」』】"
_STARTS_A_PHRASE = "([{\"'*_~"
_SCRIPTS_WITHOUT_SPACES = ("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


@frozen
class Delimiters:
    """A run of one of those characters, at `source[start:end]`."""

    source: str
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.source[self.start : self.end]

    @property
    def before(self) -> str:
        return self.source[self.start - 1 : self.start] or " "

    @property
    def after(self) -> str:
        return self.source[self.end : self.end + 1] or " "

    def can_open(self) -> bool:
        if not self._can_be_emphasis() or self.after.isspace() or self.after in _ENDS_A_PHRASE:
            return False
        if _PATTERN_OR_MASK.match(self.source, self.end):
            return False
        if _AFTER_A_NAME.match(self.source, self.start):
            return False
        if self._is_often_text():
            return _is_word_boundary(self.before) and self.after not in "./"
        if _needs_no_spaces(self.before) or _needs_no_spaces(self.after):
            return True
        return not self.before.isalnum() and self.before not in ")]"  # As in (a+b)**2.

    def can_close(self) -> bool:
        if not self._can_be_emphasis() or self.before.isspace() or self.before in "([{":
            return False
        if _needs_no_spaces(self.after):
            return True
        if self._is_often_text():
            return not self.after.isalnum() and not _FILE_EXTENSION.match(self.source, self.end)
        if not self.after.isalnum() or self.before in ":.!?" or _needs_no_spaces(self.before):
            return True
        return self.before.isalnum() and self.after.isalpha()  # **B**old closes; x**2 does not.

    def _can_be_emphasis(self) -> bool:
        if self.before == self.after and self.before in "\"'/":  # As in "*" and src/**/test.
            return False
        if self.text.startswith("~"):
            return len(self.text) == 2
        return len(self.text) <= 3

    def _is_often_text(self) -> bool:
        """Whether these marks are common in names and sums, and so must surround whole words."""
        return self.text == "*" or self.text.startswith("_")


def _is_word_boundary(character: str) -> bool:
    if character.isascii():
        return character.isspace() or character in _STARTS_A_PHRASE
    return unicodedata.category(character)[0] in "PSZ"  # Punctuation, symbols and spaces.


def _needs_no_spaces(character: str) -> bool:
    """Whether the character is of a script, such as Chinese, in which emphasis touches words."""
    if character.isascii():
        return False
    if unicodedata.east_asian_width(character) in "WFH":
        return True
    return unicodedata.name(character, "").startswith(_SCRIPTS_WITHOUT_SPACES)
