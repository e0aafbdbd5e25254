"""Sentences that recur word for word across classes, as those of signatures and disclaimers do."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence, Set
from typing import NamedTuple

from ..samples.identity import digest_of

MAX_FOOTERS = 2000  # sentences, of one model
LONG_PASSAGE = 100  # characters, which two writers hardly share by chance
# How often a footer must be outside its commonest class, over how often it would be by chance.
LONG_SPREAD, SHORT_SPREAD = 0.25, 0.5
LEAST_DISPROOF = 8  # texts that would be outside it by chance, before a footer is given its meaning back
LEAST_SHARE = 0.02  # of all characters, for which it is worth embedding the remembered texts again
N_AT_EACH_END = 24  # sentences of a long text, among which footers are looked for
_SENTENCE = re.compile(r".+?(?:[.!?\u0964\u061f](?=\s)|[\u3002\uff01\uff1f]+|$)\s*", re.M)


def _words_of(sentence: str) -> str:
    """Spacing and the marks of a quotation do not count."""
    return " ".join(sentence.lstrip("> ").split())


def _key_of(sentence: str) -> str:
    """A hash, so that no one's words are kept."""
    return digest_of(_words_of(sentence).encode(errors="surrogatepass"))


def without_footers(text: str, footers: Set[str]) -> str:
    """A text that has nothing else stays whole."""
    if not footers:
        return text
    rest = _SENTENCE.sub(lambda found: "" if _key_of(found[0]) in footers else found[0], text)
    return (rest.strip() or text) if rest != text else text


class Outline(NamedTuple):
    """Of a labelled text."""

    sentences: tuple[tuple[str, int], ...]  # each one's key and length
    classes: tuple[str, ...]

    @classmethod
    def of(cls, text: str, classes: Collection[str]) -> "Outline":
        sentences = _SENTENCE.findall(text)
        del sentences[N_AT_EACH_END:-N_AT_EACH_END]
        return cls(tuple({_key_of(each): len(_words_of(each)) for each in sentences}.items()), (*classes,))


class FooterChanges(NamedTuple):
    added: frozenset[str] = frozenset()
    dropped: frozenset[str] = frozenset()  # which have turned out to belong to one class


class _Texts:
    """Labelled ones. A text that is repeated counts once, whichever of the known footers it has."""

    def __init__(self, outlines: Iterable[Outline], known: Set[str]) -> None:
        self.own = {tuple(each for each in outline.sentences if each[0] not in known): outline for outline in outlines}
        self._classes = [outline.classes for outline in self.own.values()]
        self._overall = Counter(label for classes in self._classes for label in classes)
        self.having = defaultdict[tuple[str, int], list[int]](list)  # the numbers of the texts, by sentence
        for i, outline in enumerate(self.own.values()):
            for sentence in outline.sentences:
                self.having[sentence].append(i)

    def outside(self, texts: Sequence[int]) -> tuple[int, float]:
        """How many of these lack their commonest class, and how many would by chance."""
        label, count = Counter(label for i in texts for label in self._classes[i]).most_common(1)[0]
        return len(texts) - count, len(texts) * (1 - self._overall[label] / len(self._classes))

    def is_footer(self, passage: Sequence[tuple[str, int]]) -> bool:
        """A short one that has been all that a text says is a message."""
        is_long = sum(length for _, length in passage) >= LONG_PASSAGE
        n_outside, by_chance = self.outside(self.having[passage[0]])
        if is_long:
            return n_outside >= max(1, LONG_SPREAD * by_chance)
        return n_outside >= max(2, SHORT_SPREAD * by_chance) and tuple(passage) not in self.own

    def is_of_one_class(self, sentence: tuple[str, int]) -> bool:
        n_outside, by_chance = self.outside(self.having[sentence])
        return by_chance >= LEAST_DISPROOF and n_outside < LONG_SPREAD / 2 * by_chance

    def size(self, sentences: Iterable[tuple[str, int]]) -> int:
        return sum(each[1] * len(self.having[each]) for each in sentences)


def footer_changes(outlines: Iterable[Outline], known: Set[str]) -> FooterChanges:
    """Going by these texts. A passage is the sentences that always come together."""
    texts, passages = _Texts(outlines, known), defaultdict[tuple[int, ...], list[tuple[str, int]]](list)
    for sentence, having in texts.having.items():
        if len(having) > 1 and sentence[0] not in known:
            passages[tuple(having)].append(sentence)
    added = [each for passage in filter(texts.is_footer, passages.values()) for each in passage]
    dropped = [each for each in texts.having if each[0] in known and texts.is_of_one_class(each)]
    added = sorted(added, key=lambda each: -texts.size([each]))[: MAX_FOOTERS - len(known)]
    if texts.size(added + dropped) < LEAST_SHARE * texts.size(texts.having):
        return FooterChanges()
    return FooterChanges(frozenset(key for key, _ in added), frozenset(key for key, _ in dropped))
