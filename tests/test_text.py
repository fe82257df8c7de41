"""The text distances and `term-topics` in a model."""

import json

import numpy as np
import pytest
from text_samples import OLD, SUBJECTS, articles, fitted

import recocluster
from recocluster.search import NeighbourGraph
from recocluster_text import base, corpus, search

both = pytest.mark.parametrize("distance", ["text", "centroid-term"])
TEXTS, TRUTH = articles(OLD, 25)
IDS = list(range(len(TEXTS)))


def subjects_by_cluster(labels, truth=TRUTH):
    return {
        label: {s for s, at in zip(truth, labels, strict=True) if at == label} for label in labels
    }


def test_strings_cluster_by_subject_and_are_labelled_with_no_settings(model):
    model.add(IDS, TEXTS)
    found = subjects_by_cluster(model.labels(IDS))
    assert sorted(map(sorted, found.values())) == [[subject] for subject in sorted(OLD)]
    for cluster in model.clusters():
        [subject] = found[cluster.id]
        assert set(cluster.label.split(", ")) <= set(SUBJECTS[subject].split())
    assert model.check() == []


@both
def test_a_free_text_query_finds_its_subject(path, distance):
    with recocluster.open(path, distance=distance) as model:
        model.add(IDS, TEXTS)
        for query, subject in [("what about the ovens?", "baking"), ("COMET orbits", "space")]:
            assert {TRUTH[int(match.id)] for match in model.search(query)} == {subject}


def test_texts_of_one_subject_are_near_without_a_shared_word():
    distance = fitted("text", TEXTS)
    points = distance.encode(["flour and yeast", "pastry crust", "rocket orbit"])
    _, alike, unlike = distance.matrix(points, points)[0]
    assert alike < 0.8 < 1 < unlike


def test_without_topics_the_distance_is_the_cosine_of_tf_idf():
    texts = ["oven oven flour", "oven dough", "flour dough", "flour comet comet comet"]
    counts = np.array([[2, 1, 0, 0], [1, 0, 1, 0], [0, 1, 1, 0], [0, 1, 0, 3]])
    idf = (np.log(5 / np.array([3, 4, 3, 2])) + 0.3) * [1, 1, 1, 0.6]
    rows = np.where(counts, 1 + np.log(counts.clip(1)), 0) * idf
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    distance = fitted("text", texts, topic_share=0)
    points = distance.encode(texts)
    np.testing.assert_allclose(distance.matrix(points, points), 1 - rows @ rows.T, atol=1e-6)


@both
def test_a_text_is_encoded_alike_in_any_batch(distance, monkeypatch):
    distance, texts = fitted(distance, TEXTS), [*TEXTS[:9], "", "honey"]
    together = distance.encode(texts)
    monkeypatch.setattr(base, "BATCH", 1)
    rows = np.arange(len(texts))
    assert not distance.pairs(together, rows, distance.encode(texts), rows).any()


@both
def test_first_empty_and_unknown_texts(path, distance):
    with recocluster.open(path, distance=distance) as model:
        first = model.add(["first"], ["Flour goes in the oven."])
        assert first.is_new[0]
        model.add(["empty", "blank", "odd"], ["", " \n?! ", "Xyzzy plugh"])
        nearest = model.similar("empty", 1)[0]
        assert (nearest.id, nearest.distance) == ("blank", 0)
        assert all(match.distance >= 1 for match in model.similar("odd"))
        assert model.check() == []


@both
def test_a_subject_new_to_the_graph_founds_a_cluster(path, distance):
    news = [
        f"Honey from the hive: honey, {word} and nectar." for word in ("wax", "pollen", "larva")
    ]
    with recocluster.open(path, distance=distance) as model:
        old = set(model.add(IDS, TEXTS).clusters)
        [new] = set(model.add(["a", "b", "c"], news).clusters)
        assert new > max(old)
        assert "honey" in {cluster.id: cluster.label for cluster in model.clusters()}[new].lower()


def test_the_graph_is_refitted_as_the_model_grows(model):
    model.add(IDS, TEXTS)
    bees = articles(["bees"], 25)[0]
    model.add([f"bee {at}" for at in range(25)], bees)
    assert all(match.distance < 0.9 for match in model.search("wax", 25))


@both
def test_reopening_reads_no_text_again(path, distance, monkeypatch):
    monkeypatch.setattr("recocluster.space.WORTH_SAVING", 0)
    with recocluster.open(path, distance=distance) as model:
        model.add(IDS, TEXTS)
        before = model.similar(0)
    monkeypatch.setattr(corpus.Corpus, "read", None)
    with recocluster.open(path) as model:
        assert model.similar(0) == before


@both
@pytest.mark.parametrize("form", ["texts", "lines", "jsonl", "folder"])
def test_a_reference_corpus_lives_in_the_file(path, tmp_path, distance, form):
    folder = tmp_path / "reference"
    folder.mkdir()
    files = {
        "texts": {},
        "lines": {"all.txt": "\n".join(TEXTS)},
        "jsonl": {"all.jsonl": "\n".join(json.dumps({"text": text}) for text in TEXTS)},
        "folder": {f"{at}.txt": text for at, text in enumerate(TEXTS)},
    }[form]
    for name, text in files.items():
        (folder / name).write_text(text)
    source = {"texts": TEXTS, "folder": str(folder)}.get(form) or str(folder / next(iter(files)))
    with recocluster.open(path, distance={"name": distance, "corpus": source}) as model:
        model.add(["flour", "rocket"], ["flour", "rocket"])
    for name in files:
        (folder / name).unlink()
    with recocluster.open(path) as model:
        model.add(["pastry", "comet"], ["pastry", "comet"])
        model.rebuild()
        model.configure(neighbours=8)
        assert [model.similar(id_, 1)[0].id for id_ in ("flour", "rocket")] == ["pastry", "comet"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("gone.txt", None, "cannot read the corpus"),
        ("empty.txt", b"", "no term"),
        ("latin.txt", b"caf\xe9", "not UTF-8"),
        ("bad.jsonl", b'"fine"\n{"body": "x"}', "line 2"),
    ],
)
def test_a_bad_corpus_is_named(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(recocluster.SettingsError, match=message):
        fitted("text", TEXTS, corpus=str(tmp_path / name))


@both
def test_an_item_that_is_no_text_is_named(path, distance):
    with recocluster.open(path, distance=distance) as model:
        with pytest.raises(recocluster.InputError, match="'b'"):
            model.add(["a", "b"], ["flour", 7])
        assert len(model) == 0


def test_the_papers_configuration(path):
    membership = {"name": "average", "initial": "antipodean"}
    with recocluster.open(
        path, distance="centroid-term", membership=membership, threshold="local"
    ) as model:
        found = subjects_by_cluster(model.add(IDS, TEXTS).clusters)
        assert all(len(subjects) == 1 for subjects in found.values())
        assert len(found) < 20


@both
def test_term_topics_groups_terms_and_documents(path, distance):
    with recocluster.open(path, distance=distance) as model:
        model.add(IDS, TEXTS)
        topics = model.recluster("term-topics").report["topics"]
        used = [topic for topic in topics if topic["documents"]]
        for topic in used:
            assert sum(bool({*topic["terms"]} & {*SUBJECTS[s].split()}) for s in OLD) == 1
        sizes = sorted((cluster.size for cluster in model.clusters()), reverse=True)
        assert [topic["documents"] for topic in used] == sizes
        assert len(sizes) <= 6
        assert {*map(len, subjects_by_cluster(model.labels(IDS)).values())} == {1}
        with pytest.raises(recocluster.SettingsError, match="count"):
            model.recluster("term-topics", count=2)


def test_term_topics_refuses_vectors(model):
    model.add([1, 2], np.eye(2))
    with pytest.raises(recocluster.SettingsError, match="needs the distance 'text'"):
        model.recluster("term-topics")


def test_text_is_a_column_of_a_record(model):
    model.add(IDS, [{"body": text, "pages": at % 2} for at, text in enumerate(TEXTS)])
    assert {TRUTH[int(match.id)] for match in model.similar(0, 5)} == {TRUTH[0]}


def test_the_scan_is_exact_through_arrivals_and_removals(monkeypatch):
    monkeypatch.setattr(search, "ARRIVALS", 7)
    monkeypatch.setattr(search, "OTHERS", 20)
    distance = fitted("text", TEXTS)
    points = distance.encode(TEXTS)
    graph = NeighbourGraph.of(distance, points[:50], 5)
    graph.insert(np.arange(50, 75), points[50:])
    graph.remove(np.arange(20))
    expected = np.sort(distance.matrix(points[20:], points[20:]), axis=1)[:, 1:6]
    assert np.array_equal(graph.distances[20:75], expected)


def test_a_large_model_finds_rare_words_and_links_a_new_subject(monkeypatch):
    monkeypatch.setattr(base, "SCANNED", 1000)
    texts = articles(OLD, 800)[0]
    texts[1234] += " Xyzzy."
    distance = fitted("text", texts)
    graph = NeighbourGraph.of(distance, distance.encode(texts))
    assert isinstance(graph.index, search.TextWalk)
    assert graph.nearest(distance.encode(["xyzzy"]), 1).rows.tolist() == [[1234]]
    for row, text in enumerate(["Honey and wax", "Honey and pollen"], len(texts)):
        graph.insert(np.array([row]), distance.encode([text]))
    assert graph.neighbours[2400:2402, 0].tolist() == [2401, 2400]
