"""Phrases of one to three words, of which clusters' names are made."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from sparseclust.columns.text import STOP_WORDS, as_prose
from sparseclust.io.table import Cells, to_numpy

_MAX_WORDS = 3
_LETTER = r"\pL\pM\pN"
_MARKUP = r"</?\w+/?>|&#?\w+;|\x1b\[[\d;]*m"


class Phrases(NamedTuple):
    """Which phrases some nodes use."""

    nodes: np.ndarray  # (m,)
    shares: csr_array  # (m, p): the share of a node's text columns that hold the phrase
    words: np.ndarray  # (p, 3): each phrase's places in `spellings`, padded with -1
    spellings: list[str]

    def spell(self, phrase: int) -> str:
        """Write a phrase out."""
        return " ".join(self.spellings[word] for word in self.words[phrase] if word >= 0)


def count_phrases(nodes: np.ndarray, columns: list[Cells]) -> Phrases:
    """Find the recurring runs of words that no punctuation or stop word interrupts."""
    texts = pa.concat_arrays([as_prose(x).cast(pa.string()).combine_chunks() for x in columns])
    lists = pc.utf8_split_whitespace(pc.replace_substring_regex(texts, f"[,;|/]|{_MARKUP}", " , "))
    pieces = lists.flatten().dictionary_encode()
    text_of, piece_of = to_numpy(lists.value_parent_indices()), to_numpy(pieces.indices)
    words, spellings = _find_words(pieces.dictionary, np.bincount(piece_of))
    opens, closes = (
        to_numpy(pc.match_substring_regex(pieces.dictionary, pattern))[piece_of]
        for pattern in (f"^[^{_LETTER}]", f"[^{_LETTER}+#]$")
    )
    word_of = words[piece_of]
    goes_on = np.append((word_of[1:] >= 0) & ~opens[1:] & ~closes[:-1] & (np.diff(text_of) == 0), 0)

    starts = np.flatnonzero(word_of >= 0)
    keys, uses, parts, n_phrases = word_of[starts].astype(np.int64), [], [], 0
    for length in range(1, _MAX_WORDS + 1):
        _, phrase_of, counts = np.unique(keys, return_inverse=True, return_counts=True)
        recurs = counts[phrase_of] > 1
        starts, phrase_of = starts[recurs], (np.cumsum(counts > 1) - 1)[phrase_of[recurs]]
        part = np.full(((counts > 1).sum(), _MAX_WORDS), -1)
        part[phrase_of, :length] = word_of[starts[:, None] + np.arange(length)]
        parts.append(part)
        uses.append((text_of[starts], phrase_of + n_phrases))
        n_phrases += len(part)
        grows = goes_on[starts + length - 1] > 0
        starts = starts[grows]
        keys = phrase_of[grows] * len(spellings) + word_of[starts + length]
    rows, phrases = np.concatenate(uses, axis=1)
    by_text = csr_array((np.ones(len(rows), bool), (rows, phrases)), (len(texts), n_phrases))
    firsts = range(0, len(texts), max(len(nodes), 1))
    by_node = sum(by_text[first : first + len(nodes)].astype(np.float32) for first in firsts)
    return Phrases(nodes, csr_array(by_node / len(columns)), np.concatenate(parts), spellings)


def _find_words(pieces: pa.Array, counts: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Number the word in each piece of text, or give -1; also spell each word."""
    written = pc.replace_substring_regex(pieces, f"^[^{_LETTER}]+|[^{_LETTER}+#]+$|['\u2019]s$", "")
    lower = pc.utf8_lower(written)
    encoded = lower.dictionary_encode()
    words = to_numpy(encoded.indices)
    is_word = to_numpy(
        pc.and_not(
            pc.match_substring_regex(written, r"\pL.|.\pL|^\p{Lu}$"),
            pc.is_in(lower, STOP_WORDS),
        )
    )
    # Such capitals mark a name, as in GPU, PostgreSQL or R, unless all the text shouts.
    is_marked = to_numpy(pc.match_substring_regex(written, r"[\pL\pN]\p{Lu}|^\p{Lu}\W*$"))
    if counts[is_marked].sum() > counts.sum() / 2:
        written = lower
    by_count = np.argsort(-counts, kind="stable")
    usual = by_count[np.unique(words[by_count], return_index=True)[1]]
    spellings = pc.if_else(is_marked, written, lower).take(usual)
    return np.where(is_word, words, -1), spellings.to_pylist()
