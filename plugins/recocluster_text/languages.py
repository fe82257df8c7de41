"""What each language contributes: stop words, base forms, and a test for nouns and names."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from recocluster.plugin import SettingsError, suggestion

NONE = "none"  # words are taken as they stand
# A token is its kind, then its term.
NOUN, WORD, MINOR, STOP = "n", "w", "m", "s"  # MINOR: a number or a lone letter

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_MARKS = "\u0300-\u036f\u0591-\u05bd\u0610-\u061a\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_LETTERS = f"(?:[^\\W_{_UNSPACED}]|[{_MARKS}])+"
_RUNS = re.compile(f"([{_UNSPACED}]+)|({_LETTERS})")
_LONGEST_WORD = 48
_REMEMBERED_CHUNKS = 400_000
_DICTIONARY_CODES = {"no": "nb", "hr": "hbs"}


@functools.cache
def codes() -> list[str]:
    import stopwordsiso

    return [*sorted(stopwordsiso.langs()), NONE]


def check(code: str) -> None:
    if code not in codes():
        raise SettingsError(f"the language {code!r} is not supported: {suggestion(code, codes())}")


@functools.cache
def stop_words(code: str) -> frozenset[str]:
    import stopwordsiso

    return frozenset(() if code == NONE else stopwordsiso.stopwords(code))


def likeliest(texts: Iterable[str], among: Sequence[str]) -> tuple[str, int]:
    """The language with the most distinct stop words in the texts' openings, and their number."""
    words = {word for text in texts for word in text[:1000].lower().split() if word.isalpha()}
    counts = [len(stop_words(code) & words) for code in among]
    return among[counts.index(max(counts))], max(counts)


def detect(texts: Sequence[str]) -> tuple[str, ...]:
    """The languages of a collection, commonest first. English, unless the texts show otherwise."""
    candidates = list(dict.fromkeys(["en", "de", "fr", "es", *codes()]))
    sample = texts[:: len(texts) // 200 + 1]
    verdicts = (likeliest([text], candidates) for text in sample)
    votes = Counter(code for code, count in verdicts if count >= 5)
    if 4 * votes.total() <= len(sample):  # titles and phrases only tell when pooled
        code, count = likeliest(sample, candidates)
        return (code if count > likeliest(sample, ["en"])[1] + 1 else "en",)
    leading = votes.most_common(4)
    return tuple(code for code, count in leading if 8 * count >= leading[0][1])


class Lexicon(dict[str, tuple[str, ...]]):
    """The tokens of each run of characters between spaces, worked out on first sight."""

    def __init__(self, code: str) -> None:
        from simplemma.strategies import DefaultStrategy
        from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

        self.code, self.stop_words = code, stop_words(code)
        self.dictionary = _DICTIONARY_CODES.get(code, code)
        self.strategy = DefaultStrategy() if self.dictionary in SUPPORTED_LANGUAGES else None

    def __missing__(self, chunk: str) -> tuple[str, ...]:
        if len(self) >= _REMEMBERED_CHUNKS:
            self.clear()
        tokens: list[str] = []
        for unspaced, word in _RUNS.findall(unicodedata.normalize("NFKC", chunk)):
            if unspaced:  # Chinese, Japanese, Thai and their like: pairs of characters
                tokens += [NOUN + unspaced[at : at + 2] for at in range(max(len(unspaced) - 1, 1))]
            elif word == chunk:
                tokens.append(self._token(word[:_LONGEST_WORD]))
            else:
                tokens += self[word]
        self[chunk] = found = tuple(tokens)
        return found

    def _base_form(self, word: str) -> str | None:
        return self.strategy.get_lemma(word, self.dictionary) if self.strategy else None

    def _token(self, word: str) -> str:
        lower = word.lower()
        if word[0].isdigit():
            return MINOR + lower
        if lower in self.stop_words:
            return self._listed(lower)
        if len(word) < 2:
            return MINOR + lower
        if self.code == "de":
            base = self._base_form(word) or word
            kind = NOUN if base[0].isupper() else WORD
        else:
            # Capitals mark headlines and sentence starts, so they are no part of the term.
            base = self._base_form(lower) or word
            kind = NOUN if self.code != "en" or self._english_noun(lower, base) else WORD
        return self._listed(base.lower()) if base.lower() in self.stop_words else kind + base

    def _listed(self, word: str) -> str:
        """The English list holds nouns too, such as "computer" and "fire". These still count."""
        if self.code == "en" and len(word) > 3:
            base = (self._base_form(word) or word).lower()
            if len(base) > 3 and self._has_plural(base):
                return WORD + base
        return STOP + word

    def _english_noun(self, word: str, base: str) -> bool:
        if word != base.lower():
            return word.endswith(("s", "men"))
        return base[0].isupper() or self._has_plural(base) or not self._known(base)

    def _has_plural(self, base: str) -> bool:
        return any(map(self._known, (base + "s", base + "es", base[:-1] + "ies")))

    def _known(self, word: str) -> bool:
        return self.strategy is not None and self.strategy.is_dictionary_member(word, "en")


@functools.lru_cache(maxsize=8)
def lexicon(code: str) -> Lexicon:
    return Lexicon(code)
