"""Names for clusters: the topic if there is text, else traits, else a central member."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np

from sparseclust.analysis.contrast import Moments, best_in_groups, contrast
from sparseclust.analysis.phrases import Phrases
from sparseclust.analysis.traits import Trait
from sparseclust.io.account import printable

_N_PARTS = 3
_N_CANDIDATES = 40
_MAX_LENGTH = 60
_MAX_PART = 40
_PHRASE_BONUS = 1.4
_MIN_SHARE = 0.03  # of a cluster's texts, for a phrase to name it
_MIN_SCORE = 0.3  # of the score of the cluster's best phrase
_MIN_REACH = 0.1  # of the share of texts that have that phrase
_STEM = 6  # letters
_FIXED = 0.35  # a word stands for its phrase if the phrase makes up so much of its uses


def name_clusters(
    phrases: Phrases | None,
    labels: np.ndarray,
    traits: list[list[Trait]],
    words: list[list[Trait]],
    central_member: Callable[[int], str],
    measured_traits: Callable[[int], list[Trait]],
) -> list[str]:
    """Give distinct names to clusters that are numbered from zero.

    A central member, and traits with their figures, cost more and are seldom asked for.
    """
    n_clusters = len(traits)
    if n_clusters == 1:
        return ["all nodes"]
    topics = [[]] * n_clusters if phrases is None else _find_topics(phrases, labels, n_clusters)
    choices, has_topic = [], []
    for cluster, (topic, own_traits, own_words) in enumerate(
        zip(topics, traits, words, strict=True)
    ):
        if " " not in " ".join(topic):  # one word says little
            least = _MIN_REACH * max((word.inside for word in own_words), default=0)
            marking = [
                word.value
                for word in own_words
                if word.inside > max(2 * word.outside, least)
                and not (topic and word.value.isdigit())
            ]
            topic = _without_repeats(topic + marking)
        has_topic.append(bool(topic))
        choices.append(_candidate_names(topic, own_traits) or [f"around {central_member(cluster)}"])
    names = [own[0] for own in choices]
    for attempt in range(1, max(map(len, choices))):
        for cluster in _namesakes(names):
            names[cluster] = choices[cluster][min(attempt, len(choices[cluster]) - 1)]
    for cluster in (cluster for cluster in _namesakes(names) if not has_topic[cluster]):
        if measured := [trait for trait in measured_traits(cluster) if trait.kind != "share"]:
            names[cluster] = f"{choices[cluster][0]} (about {measured[0].figures[0]})"
    for cluster in _namesakes(names):
        names[cluster] = f"{choices[cluster][0]} (with {central_member(cluster)})"
    for count, cluster in enumerate(_namesakes(names), 1):
        names[cluster] += f" #{count}"
    return names


def _find_topics(phrases: Phrases, labels: np.ndarray, n_clusters: int) -> list[list[str]]:
    """List phrases for each cluster that many of its nodes use, and few others."""
    found = contrast(Moments.of(phrases.shares, labels[phrases.nodes], n_clusters))
    n_texts = np.bincount(labels[phrases.nodes], minlength=n_clusters)[found.cluster]
    is_common = found.inside >= np.maximum(_MIN_SHARE, 1.01 / np.maximum(n_texts, 1))
    found = found.take(is_common & (found.inside > 2 * found.outside))
    # The geometric mean of recall and precision, with a bonus for saying more than one word can.
    scores = np.sqrt((found.inside - found.outside) * found.precision)
    scores[phrases.words[found.column, 1] >= 0] *= _PHRASE_BONUS
    # A phrase that marks another cluster better would make the two names alike.
    highest = np.zeros(len(phrases.words))
    np.maximum.at(highest, found.column, scores)
    scores *= np.sqrt(scores / highest[found.column])
    candidates: list[list[tuple[str, float, float]]] = [[] for _ in range(n_clusters)]
    for pair in best_in_groups(found.cluster, scores, _N_CANDIDATES):
        phrase = printable(phrases.spell(found.column[pair]), _MAX_PART)
        candidates[found.cluster[pair]].append((phrase, scores[pair], found.inside[pair]))
    topics = [_choose_phrases(ranked) for ranked in candidates]
    # A label on a map has room for the first phrase only, so that one should differ too.
    leads: set[str] = set()
    for topic in filter(None, topics):
        lead = next((phrase for phrase in topic[:2] if phrase not in leads), topic[0])
        topic.insert(0, topic.pop(topic.index(lead)))
        leads.add(lead)
    return topics


def _choose_phrases(ranked: list[tuple[str, float, float]]) -> list[str]:
    """Take the best phrases, each grown into the longer one that it mostly stands in."""
    chosen: list[str] = []
    for phrase, score, share in ranked:
        if score < _MIN_SCORE * ranked[0][1] or len(chosen) > _N_PARTS + 1:
            break
        if share < _MIN_REACH * ranked[0][2]:
            continue
        longer = [
            other
            for other, _, its_share in ranked
            if its_share >= _FIXED * share and f" {phrase} " in f" {other} "
        ]
        chosen = _without_repeats([*chosen, max(longer, key=lambda other: other.count(" "))])
    return chosen


def _stems(text: str) -> list[str]:
    """Reduce words roughly, so that ``graph`` repeats ``graphs``, and ``render`` ``rendering``."""
    words = re.findall(r"[^\W_]+", text.casefold())
    stems = [re.sub(r"(?<=\D{3})(ies|ing|ed|es|s|e|y|\d)$", "", word) for word in words]
    return [stem[:_STEM] if stem.isalpha() else stem for stem in stems]


def _without_repeats(phrases: list[str]) -> list[str]:
    """Drop the phrases that would repeat a word."""
    kept: list[str] = []
    used: set[str] = set()
    for phrase in phrases:
        if len(stems := _stems(phrase)) == len(set(stems) - used):
            kept.append(phrase)
            used.update(stems)
    return kept


def _candidate_names(topic: list[str], traits: list[Trait]) -> list[str]:
    """List a cluster's name, and then longer ones that may tell it from a namesake."""
    used = {stem for phrase in topic for stem in _stems(phrase)}
    traits = [trait for trait in traits if not used.intersection(_stems(trait.value))]
    names = [", ".join(topic[:count]) for count in range(1, len(topic) + 1)]
    lead = topic[:_N_PARTS]
    names += [", ".join(lead + _phrase_traits(traits[:n])) for n in range(1, len(traits) + 1)]
    count = min(len(topic) or len(traits), _N_PARTS)
    while count > 1 and len(names[count - 1]) > _MAX_LENGTH:
        count -= 1
    return names[count - 1 :]


def _phrase_traits(traits: list[Trait]) -> list[str]:
    """Put traits into few words, with a qualifier wherever not nearly all nodes have one."""
    subjects: dict[tuple[str, str], list[str]] = {}
    for trait in traits:
        qualifier, (column, value) = trait.direction, trait[:2]
        if trait.kind == "share" and not qualifier:
            rates = ((0.9, ""), (0.55, "mostly"), (0.25, "often"), (0, "sometimes"))
            qualifier = next(word for rate, word in rates if trait.inside >= rate)
        prefix = f"{column} = " if column and value else "feature " * value.startswith("feature ")
        key = next((key for key in subjects if prefix and key[1] == prefix), (qualifier, prefix))
        if key[0] == qualifier:  # or else the column would be named twice
            subjects.setdefault(key, []).append((value or column).removeprefix(prefix))
    by_qualifier: dict[str, list[str]] = {}
    for (qualifier, prefix), values in subjects.items():
        joint = " or " if "=" in prefix else ", " if prefix else " and "
        subject = printable(prefix, _MAX_PART) + " " * bool(prefix)
        subject += joint.join(printable(value, _MAX_PART) for value in values)
        by_qualifier.setdefault(qualifier, []).append(subject)
    # Those without a qualifier go first, where no other's could seem to cover them.
    parts = sorted(by_qualifier.items(), key=lambda item: bool(item[0]))
    return [f"{qualifier} {' and '.join(own)}".lstrip() for qualifier, own in parts]


def _namesakes(names: list[str]) -> list[int]:
    """Find the clusters whose names have the same words as another's."""
    keys = [frozenset(name.replace(",", " ").split()) for name in names]
    counts = Counter(keys)
    return [cluster for cluster, key in enumerate(keys) if counts[key] > 1]
