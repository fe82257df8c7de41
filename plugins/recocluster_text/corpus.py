"""Texts as counts of terms, by document and by sentence."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from recocluster.plugin import Array
from recocluster_text.languages import MINOR, NOUN, STOP, WORD, lexicon, likeliest

END = "."  # the token after each sentence; alone, the one term of a text without words
LONGEST_SENTENCE = 128  # in tokens: a text with no full stop must not link all its words
FEW_WORDS = 6  # a text with fewer also counts its numbers; one with none, its stop words


class _TokenCache:
    """The tokens of recent texts, since `encode` follows `fit` and each refit rereads old texts."""

    def __init__(self, capacity: int) -> None:
        self.room = capacity
        self.tokens: OrderedDict[bytes, tuple[str, ...]] = OrderedDict()
        self.lock = threading.Lock()

    def get(self, text: str, languages: Sequence[str]) -> tuple[str, ...]:
        key = _digest(f"{languages}{text}", 16)
        if (tokens := self.tokens.get(key)) is None:
            tokens = tokenise(text, languages)
            with self.lock:
                if self.tokens.setdefault(key, tokens) is tokens:
                    self.room -= self._cost(tokens)
                while self.room < 0:
                    self.room += self._cost(self.tokens.popitem(last=False)[1])
        return tokens

    @staticmethod
    def _cost(tokens: tuple[str, ...]) -> int:
        return len(tokens) + 24


_cache = _TokenCache(12_000_000)  # about 100 MB


def _digest(text: str, size: int) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=size).digest()


def tokenise(text: str, languages: Sequence[str]) -> tuple[str, ...]:
    """A text's tokens, with END after each sentence."""
    from simplemma import split_sentences

    code = likeliest([text], languages)[0] if languages[1:] else languages[0]
    look_up = lexicon(code).__getitem__
    tokens: list[str] = []
    for sentence in split_sentences(text, code):
        tokens += chain.from_iterable(map(look_up, sentence.split()))
        tokens.append(END)
    return tuple(tokens) or (END,)


def term_keys(terms: Sequence[str]) -> Array:
    """A non-negative int64 for each term, the same in every process and in any letter case."""
    digests = b"".join([_digest(term.casefold(), 8) for term in terms])
    return (np.frombuffer(digests, "<u8") >> 2).astype(np.int64)


@dataclass(frozen=True)
class Corpus:
    """Column j of each CSR matrix is the term `terms[j]`, whose key is `keys[j]`."""

    keys: Array  # ascending
    terms: list[str]
    words: Any  # documents x terms: how often each occurs
    nouns: Any  # the same, for nouns and names alone
    sentences: Any  # sentences x terms: how often each noun or name occurs

    def __len__(self) -> int:
        return int(self.words.shape[0])

    @classmethod
    def read(cls, texts: Sequence[str], languages: Sequence[str]) -> "Corpus":
        from scipy.sparse import csr_array

        documents = [_cache.get(text, languages) for text in texts]
        numbers = _Numbers({END: 0})
        tokens = np.fromiter(map(numbers.__getitem__, chain.from_iterable(documents)), np.int32)
        spellings = [token[1:] for token in numbers]
        kinds = np.array([token[0] for token in numbers])
        # A term is shown in its commonest spelling.
        common = np.argsort(-np.bincount(tokens, minlength=len(numbers)), kind="stable")
        token_keys = term_keys(spellings)
        keys, first = np.unique(token_keys[common], return_index=True)
        columns = np.searchsorted(keys, token_keys).astype(np.int32)[tokens]

        owners = np.repeat(np.arange(len(texts), dtype=np.int32), [*map(len, documents)])
        is_noun = (kinds == NOUN)[tokens]
        counted = is_noun | (kinds == WORD)[tokens]
        for stand_in, least in ((MINOR, FEW_WORDS), (STOP, 1), (END, 1)):
            lacking = np.bincount(owners[counted], minlength=len(texts)) < least
            if lacking.any():
                counted |= (kinds == stand_in)[tokens] & lacking[owners]
        sentences = _sentence_numbers(tokens == 0)

        def counts(rows: Array, height: int, kept: Array) -> Any:
            cells = np.ones(kept.sum(), np.float32), (rows[kept], columns[kept])
            return csr_array(cells, (height, len(keys)))

        return cls(
            keys,
            [spellings[token] for token in common[first]],
            counts(owners, len(texts), counted),
            counts(owners, len(texts), is_noun),
            counts(sentences, sentences.max(initial=-1) + 1, is_noun),
        )


class _Numbers(dict[str, int]):
    def __missing__(self, token: str) -> int:
        self[token] = number = len(self)
        return number


def _sentence_numbers(is_end: Array) -> Array:
    """The sentence of each token, with overlong ones cut."""
    starts = np.flatnonzero(np.roll(is_end, 1))
    lengths = np.diff(starts, append=len(is_end))
    opens = np.zeros(len(is_end), bool)
    opens[starts] = True
    for long in np.flatnonzero(lengths > LONGEST_SENTENCE):
        opens[starts[long] : starts[long] + lengths[long] : LONGEST_SENTENCE] = True
    return np.cumsum(opens, dtype=np.int32) - 1


def positions(sorted_keys: Array, keys: Array) -> Array:
    """Where each key stands in `sorted_keys`, or -1."""
    at = np.searchsorted(sorted_keys, keys)
    return np.where(np.append(sorted_keys, -1)[at] == keys, at, -1)


def document_counts(counts: Any) -> Array:
    """In how many rows of a CSR matrix each term occurs."""
    return np.bincount(counts.indices, minlength=counts.shape[1])
