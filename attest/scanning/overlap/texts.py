"""Finding test texts in training text, by runs of words."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, compress, count, groupby
from typing import NamedTuple

Words = tuple[bytes, ...]

# A run that more texts than this share is a template, and says nothing about any one of them.
_MOST_SHARING = 2
# A shorter phrase turns up inside other text by chance, so it must be a whole field or line.
_SHORTEST_PHRASE = 5
# A long text is searched for in pieces of at most so many words.
_PIECE = 2000
# Every so many n-grams are looked up, and all of them only in the stretches around a hit.
_STRIDE, _STRETCH = 4, 32

_OPERATORS = b"+*/=<>"
_ASCII = bytes(
    byte if byte > 127 or chr(byte).isalnum() or byte in b"\0" + _OPERATORS else 32
    for byte in range(256)
).lower()
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f][^\x00-\x1f!-\x7f]*")
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


class _Folding(dict[int, str]):
    """What each character is compared as. In a script without spaces, each is a word."""

    def __missing__(self, point: int) -> str:
        letter = chr(point)
        if 0xDC80 <= point <= 0xDCFF:  # A byte that was not UTF-8.
            letter = bytes([point & 0xFF]).decode("cp1252", "replace")
        parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", letter).casefold())
        self[point] = "".join(map(_spaced, parts))
        return self[point]


@cache
def _spaced(letter: str) -> str:
    category = unicodedata.category(letter)
    if letter.isascii():
        return letter
    if category in ("So", "Sm") or unicodedata.name(letter, "").startswith(_UNSPACED):
        return f" {letter} "
    return letter if category[0] in "LNM" else "" if category == "Cf" else " "


_FOLDING = _Folding()


def _plain(text: str) -> bytes:
    """Text without its case and punctuation. NUL stays, since it parts one field from the next."""
    if not text.isascii():
        text = _BEYOND_ASCII.sub(lambda run: run[0].translate(_FOLDING), text)
    data = text.encode().translate(_ASCII)
    for operator in _OPERATORS:
        data = data.replace(b"%c" % operator, b" %c " % operator)
    return data


def words_of(text: str) -> Words:
    """The words by which a text is compared."""
    return tuple(_plain(text.replace("\0", " ")).split())


def _grams(words: Sequence[bytes], size: int, step: int = 1) -> Iterator[int]:
    return map(hash, zip(*(words[start::step] for start in range(size)), strict=False))


class _Probe(NamedTuple):
    """A text that is seen when over half of its n-grams occur close together."""

    grams: int
    reach: int
    items: Sequence[int]


class TextIndex:
    """The texts of test items. Its hashes hold only in the process that built it."""

    def __init__(self, items: Mapping[int, Sequence[str]], ngram: int, finds_short: bool) -> None:
        self._ngram = ngram
        self._probes: list[_Probe] = []
        self._grams: dict[int, tuple[int, ...]] = {}
        # The items of each text that must occur word for word, and where its rarest word lies.
        self._phrases: dict[Words, list[int]] = defaultdict(list)
        self._anchors: dict[bytes, set[tuple[int, int]]] = defaultdict(set)
        self._has_whole_fields = False

        owners = _own_texts(items, ngram, finds_short)
        self.examined: set[int] = set()
        self._sharing = Counter(chain.from_iterable({*_grams(text, ngram)} for text in owners))
        self._frequency = Counter(chain.from_iterable(owners))
        for words, own in owners.items():
            pieces = -(-len(words) // _PIECE)
            for piece in range(pieces):
                start, stop = (len(words) * at // pieces for at in (piece, piece + 1))
                if self._add(words[start:stop], own, len(owners), pieces == 1) >= ngram:
                    self.examined.update(own)
        del self._sharing, self._frequency

    def _add(self, words: Words, items: list[int], texts: int, is_whole: bool) -> int:
        """Index a text, and return how many of its words are not a template's."""
        size, grams, core = self._ngram, [*_grams(words, self._ngram)], words
        sharing = [self._sharing[gram] for gram in grams]
        runs, most = [(0, len(words))], max(sharing, default=0)
        if most > _MOST_SHARING:
            runs = _runs_outside([n > _MOST_SHARING for n in sharing], size)
            grams = [gram for a, b in runs for gram in grams[a : max(a, b - size + 1)]]
            blanks = _runs_outside([n > max(_MOST_SHARING, most / 2) for n in sharing], size)
            core = words[blanks[0][0] : blanks[-1][1]] if blanks else ()
            # A form whose blanks are filled from short lists matches others of its kind in part,
            # so it is looked for only word for word.
            is_form = len(blanks) == 1 and most * 5 > texts
            if len(grams) <= size and (is_form or len(grams) * 2 <= len(core) - size + 1):
                grams = []
            if len(grams) <= size + _STRIDE and is_form:
                # Look for it without its template too, which may have parts shorter than an n-gram.
                own = [at for at, word in enumerate(core) if self._frequency[word] < most]
                core = core[own[0] : own[-1] + 1] if own else ()
                if len(core) > 2:
                    self._add_phrase(core, items)
        number = (len(self._probes),)
        for gram in (distinct := {*grams}):
            self._grams[gram] = self._grams.get(gram, ()) + number
        self._probes.append(_Probe(len(distinct), len(words), items))
        if not (grams and any(b - a - size + 1 >= _STRIDE for a, b in runs)) and (is_whole or core):
            self._add_phrase(words, items)
        return len(core)

    def _add_phrase(self, words: Words, items: list[int]) -> None:
        self._phrases[words] += items
        if len(words) < _SHORTEST_PHRASE:
            self._has_whole_fields = True
        else:
            anchor = min(words, key=lambda word: (self._frequency[word], -len(word)))
            self._anchors[anchor].add((words.index(anchor), len(words)))

    def find(self, text: str) -> set[int]:
        """The items that occur in a text, whose fields or lines are parted by NUL."""
        plain = _plain(text)
        words = tuple(plain.replace(b"\0", b" ").split())
        phrases: list[Words] = []
        if self._has_whole_fields:
            phrases += (tuple(field.split()) for field in plain.split(b"\0") if len(field) < 400)
        if self._anchors:
            for at in compress(count(), map(self._anchors.__contains__, words)):
                phrases += (words[at - a : at - a + n] for a, n in self._anchors[words[at]])
        found = {
            item for phrase in self._phrases.keys() & phrases for item in self._phrases[phrase]
        }
        return found.union(*self._near(words))

    def _hits(self, words: Words) -> Iterator[int]:
        size, is_known = self._ngram, self._grams.__contains__
        sampled = compress(count(0, _STRIDE), map(is_known, _grams(words, size, _STRIDE)))
        stretches = {at // _STRETCH + side for at in sampled for side in (-1, 0, 1)} - {-1}
        for start in sorted(stretch * _STRETCH for stretch in stretches):
            grams = _grams(words[start : start + _STRETCH + size - 1], size)
            yield from compress(count(start), map(is_known, grams))

    def _near(self, words: Words) -> Iterator[Sequence[int]]:
        size, last = self._ngram, dict[int, int]()
        met: dict[int, set[int]] = {}
        for at in self._hits(words):
            gram = hash(words[at : at + size])
            for number in self._grams[gram]:
                probe = self._probes[number]
                if number not in met or at - last[number] > probe.reach:
                    met[number] = set()
                last[number] = at
                met[number].add(gram)
                if len(met[number]) * 2 > probe.grams:
                    del met[number]
                    yield probe.items


def _runs_outside(is_shared: Iterable[bool], size: int) -> list[tuple[int, int]]:
    """Where each run of words starts and stops that no shared n-gram covers."""
    flags = [*is_shared]
    is_free = [True] * (len(flags) + size - 1)
    for at in compress(count(), flags):
        is_free[at : at + size] = [False] * size
    runs = ([*run] for free, run in groupby(range(len(is_free)), is_free.__getitem__) if free)
    return [(run[0], run[-1] + 1) for run in runs]


def _own_texts(
    items: Mapping[int, Sequence[str]], ngram: int, finds_short: bool
) -> dict[Words, list[int]]:
    """The texts that stand for items: each long one that few share, and each item's leading one.

    So a question is found without its answer, and a system message or a label is not looked for.
    """
    pool: dict[bytes, bytes] = {}
    fields = {
        item: tuple(tuple(map(pool.setdefault, w, w)) for w in map(words_of, texts) if w)
        for item, texts in items.items()
    }
    distinct = {*fields.values()}
    sharing = Counter(chain.from_iterable(map(set, distinct)))
    few = min(max(len(distinct) // 10, _MOST_SHARING), 10)
    owners: dict[Words, list[int]] = defaultdict(list)
    for item, texts in fields.items():
        own = {text for text in texts if len(text) >= ngram and sharing[text] <= few}
        if texts and finds_short:
            lead = min(texts, key=lambda text: (max(sharing[text], few), len(text) < 3))
            own.add(lead)
        for text in own:
            owners[text].append(item)
    return owners
