"""Tokens, the co-occurrence graph and centroid terms, against plain references."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from scipy.sparse.csgraph import dijkstra
from scipy.stats import chi2_contingency, poisson
from text_samples import OLD, articles, fitted

import recocluster
from recocluster_text import centroids, corpus, languages
from recocluster_text.corpus import Corpus
from recocluster_text.graph import TermGraph
from recocluster_text.significance import MEASURES


def terms_of(text, language, part):
    read = Corpus.read([text], (language,))
    return {read.terms[column] for column in getattr(read, part).indices}


def zipf_texts(seed, count=60):
    """Sentences of made-up names, a few of them common and most rare."""
    rng = np.random.default_rng(seed)
    names = np.array([f"Zq{a}{b}" for a, b in itertools.product("abcdefghijklmn", repeat=2)])
    odds = 1 / np.arange(3, len(names) + 3)
    sentences = [
        [list(rng.choice(names, rng.integers(1, 6), p=odds / odds.sum())) for _ in range(12)]
        for _ in range(count)
    ]
    return [". ".join(map(" ".join, document)) + "." for document in sentences], sentences


def test_english_keeps_nouns_and_names_in_their_base_form():
    text = "The farmers quickly acquired two tractors from Zelinka's dealership in 1987."
    assert terms_of(text, "en", "nouns") == {"farmer", "tractor", "Zelinka", "dealership"}
    assert "acquire" in terms_of(text, "en", "words")


def test_german_keeps_nouns_and_names_in_their_base_form():
    text = "Gestern kauften die Kinder alte Häuser in München."
    assert terms_of(text, "de", "nouns") == {"Kind", "Haus", "München"}


def test_a_noun_on_the_english_stop_list_still_counts():
    assert terms_of("the computers and the fire", "en", "words") == {"computer", "fire"}


def test_numbers_count_in_short_texts_and_stop_words_as_a_last_resort():
    assert terms_of("the Rocket 2", "en", "words") == {"rocket", "2"}
    assert terms_of("The Who", "en", "words") == {"the", "who"}
    assert "2" not in terms_of("2 rockets, oven, flour, dough, yeast, honey", "en", "words")


def test_scripts_without_spaces_or_with_marks():
    assert terms_of("東京大学", "ja", "nouns") == {"東京", "京大", "大学"}
    assert terms_of("किताब", "none", "nouns") == {"किताब"}
    assert terms_of("Mu\u0308nchen", "none", "nouns") == {"München"}


GERMAN = "Der Hund ist nicht mit der Katze auf dem Dach, weil es dort zu kalt für ihn wird."
FRENCH = "Le chien ne dort pas dans la maison avec les enfants parce que elle est très petite."
ENGLISH = "The dog is not on the roof with the cat because it would be too cold for him."


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ([GERMAN], ("de",)),
        ([FRENCH], ("fr",)),
        ([ENGLISH, ENGLISH, GERMAN], ("en", "de")),
        (["Der Hund", "Eine Katze und ein Dach", "Brot mit Butter", "Nicht für mich"], ("de",)),
        (["Rocket", "La Paz"], ("en",)),
        ([], ("en",)),
    ],
)
def test_detection(texts, expected):
    assert languages.detect(texts) == expected


def test_each_text_of_a_mixed_collection_is_read_in_its_own_language():
    read = Corpus.read([ENGLISH, GERMAN], ("en", "de"))
    assert {read.terms[c] for c in read.nouns[[1]].indices} == {"Hund", "Katze", "Dach"}


def test_an_unknown_language_is_refused_by_name():
    with pytest.raises(recocluster.SettingsError, match="'klingon' is not supported"):
        recocluster.component("distance", "text", language="klingon")


def test_the_token_cache_is_bounded():
    cache = corpus._TokenCache(500)
    texts = articles(OLD, 10)[0]
    assert [cache.get(t, ("en",)) for t in texts] == [corpus.tokenise(t, ("en",)) for t in texts]
    assert 0 < sum(map(len, cache.tokens.values())) <= 500


def test_a_text_with_no_full_stop_links_only_words_that_stand_near():
    text = " ".join(f"Zq{number}x" for number in range(2000))
    graph = TermGraph.build(Corpus.read([text], ("none",)), "dice", 1, 5000)
    assert np.diff(graph.offsets).max() == corpus.LONGEST_SENTENCE - 1


def plain_significance(name, both, a, b, total):
    if name == "dice":
        return 2 * both / (a + b)
    if both * total < a * b:
        return 0
    if name == "poisson":
        return -poisson.logpmf(both, a * b / total) / math.log(total)
    table = [[both, a - both], [b - both, total - a - b + both]]
    return chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic


@pytest.mark.parametrize("significance", MEASURES)
def test_edge_lengths_are_one_over_the_significance(significance):
    texts, documents = zipf_texts(0, 6)
    sentences = [set(sentence) for document in documents for sentence in document]
    alone = Counter(word for sentence in sentences for word in sentence)
    together = Counter(pair for words in sentences for pair in itertools.permutations(words, 2))
    weights = {
        (a, b): plain_significance(significance, both, alone[a], alone[b], len(sentences))
        for (a, b), both in together.items()
    }
    graph = TermGraph.build(Corpus.read(texts, ("none",)), significance, 1, 1000)
    edges = graph.adjacency().todok().items()
    found = {(graph.terms[a], graph.terms[b]): length for (a, b), length in edges}
    assert found == pytest.approx({pair: 1 / g for pair, g in weights.items() if g >= 1e-3})


@pytest.mark.parametrize("significance", MEASURES)
def test_paths_equal_dijkstra_with_and_without_detours(significance):
    graph = TermGraph.build(Corpus.read(zipf_texts(1)[0], ("none",)), significance, 1, 1000)
    expected, lean = dijkstra(graph.adjacency().astype(float)), graph.without_detours()
    assert len(lean.targets) < len(graph.targets)
    for each in (graph, lean):
        assert np.array_equal(each.distances(np.arange(len(graph))), expected)


def test_strongest_keeps_each_terms_shortest_edges_both_ways():
    graph = TermGraph.build(Corpus.read(zipf_texts(2)[0], ("none",)), "poisson", 1, 1000)
    full, kept = graph.adjacency().toarray(), graph.strongest(3).adjacency().toarray()
    assert np.array_equal(kept, kept.T)
    assert np.count_nonzero(kept) <= 6 * len(graph)
    shortest = [np.sort(np.where(m > 0, m, np.inf), axis=1)[:, :3] for m in (full, kept)]
    np.testing.assert_allclose(*shortest, rtol=1e-4)


@pytest.mark.parametrize(("seed", "significance"), [*enumerate(MEASURES)])
def test_centroid_terms_and_their_distances_equal_a_plain_reference(
    seed, significance, monkeypatch
):
    monkeypatch.setattr(centroids, "CELLS", 2000)  # several batches
    texts, documents = zipf_texts(seed)
    distance = fitted("centroid-term", texts, significance=significance, language="none")
    graph = distance.graph
    paths, node = (
        dijkstra(graph.adjacency().astype(float)),
        dict(zip(graph.terms, itertools.count())),
    )
    # Two words tie along the whole path between them.
    queries = [[[a, b]] for a, b in itertools.pairwise(graph.terms[:20])]
    expected = []
    for document in documents + queries:
        counts = Counter(node[word] for words in document for word in words if word in node)
        reachable = [word for word in counts if np.isfinite(paths[0, word])]
        words = sorted(reachable, key=lambda word: (-counts[word], -word))[:25]
        expected.append(paths[words].sum(axis=0).argmin())
    points = distance.encode(texts + [" ".join(query[0]) for query in queries])
    assert points.tolist() == expected
    assert np.array_equal(distance.matrix(points, points), paths[np.ix_(expected, expected)])


def test_a_centroid_term_need_not_be_in_the_text():
    star = [f"Sun and {planet}." for planet in ("Venus", "Saturn", "Neptune")]
    assert fitted("centroid-term", star).terms(["Venus, Saturn, Neptune"]) == ["sun"]


def test_a_tiny_component_does_not_win():
    distance = fitted("centroid-term", ["Flour, oven and dough. Oven and yeast.", "Comet."])
    assert distance.terms(["Flour, yeast and a comet", "A comet"]) == ["oven", "comet"]
