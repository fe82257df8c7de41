"""Text: neighbours that share a topic, cluster quality, and speed.

    python benchmarks/text.py quality FILE...
    python benchmarks/text.py speed FILE...

A file holds JSON lines with `text`, `label` and `table1`, which is true for the articles of four
topics. German files have names that end in `-de`.
"""

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from common import Verdict, ari, ids, scratch_model, stream, timed
from scipy.sparse.csgraph import dijkstra
from simplemma import split_sentences
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

import recocluster
from recocluster_text.centroids import centroid_nodes
from recocluster_text.languages import lexicon

DISTANCES = {
    "text": "text",
    "centroid-term": "centroid-term",
    "centroid-term, Dice": {
        "name": "centroid-term",
        "significance": "dice",
        "min_documents": 1,
        "links": None,
    },
}


def figures(y: np.ndarray, nearest: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    same = (y[nearest] == y[:, None]) & (nearest >= 0)
    five, ten = same[:, :5].sum(axis=1), same.sum(axis=1)
    return {
        "of 5": five.mean(),
        "median of 5": np.median(five),
        "of 10": ten.mean(),
        "median of 10": np.median(ten),
        "ARI": ari(y, labels),
    }


def measure(docs: pd.DataFrame, distances: list[str]) -> pd.DataFrame:
    """Articles arrive 50 at a time. Only the peers are told the number of topics."""
    texts, y = list(docs["text"]), pd.factorize(docs["label"])[0] + 1
    names, rows = ids(len(texts)), {}
    for distance in distances:
        nearest = np.full((len(texts), 10), -1)
        with scratch_model(distance=DISTANCES[distance]) as model:
            stream(model, names, texts, 50)
            for row, name in enumerate(names):
                found = [int(match.id) for match in model.similar(name)]
                nearest[row, : len(found)] = found
            rows[distance] = figures(y, nearest, model.labels(names))
    tfidf = TfidfVectorizer(sublinear_tf=True, min_df=2, max_df=0.3).fit_transform(texts)
    lsa = normalize(TruncatedSVD(10, random_state=0).fit_transform(tfidf))
    for peer, x in (("TF-IDF", tfidf.toarray()), ("LSA", lsa)):
        closeness = x @ x.T
        np.fill_diagonal(closeness, -1)
        labels = KMeans(y.max(), n_init=3, random_state=0).fit_predict(x)
        rows[peer] = figures(y, np.argsort(-closeness)[:, :10], labels)
    return pd.DataFrame(rows).T


def four_topics(corpus: pd.DataFrame, each: int, seed: int) -> pd.DataFrame:
    chosen = corpus[corpus["table1"]].groupby("label").sample(each, random_state=seed)
    return chosen.sample(frac=1, random_state=seed)


def quality(verdict: Verdict, name: str, corpus: pd.DataFrame) -> None:
    tables = {
        f"4 x {each}": sum(measure(four_topics(corpus, each, s), [*DISTANCES]) for s in range(5))
        / 5
        for each in (25, 50)
    }
    tables["whole"] = measure(corpus, ["text", "centroid-term"])
    print(name, pd.concat(tables).round(2).to_string(), sep="\n")
    small, floor = tables["4 x 50"], 2.8 if name.endswith("-de") else 3.5
    verdict.at_least(f"{name} centroid-term of 5", small.loc["centroid-term", "of 5"], floor)
    verdict.at_least(f"{name} 4 x 50 of 5", small.loc["text", "of 5"], 3.9)
    verdict.at_least(f"{name} 4 x 50 of 10", small.loc["text", "of 10"], 7.5)
    for size in ("4 x 50", "whole"):
        ours, peers = tables[size].loc["text"], tables[size].loc[["TF-IDF", "LSA"]].max()
        verdict.at_least(f"{name} {size} of 10, against peers", ours["of 10"], peers["of 10"])
        verdict.at_least(f"{name} {size} ARI", ours["ARI"], 0.9 * peers["ARI"])


def articles(corpus: pd.DataFrame, count: int) -> list[str]:
    """The corpus, filled up with blends of sentences from three articles of one topic."""
    rng, texts = np.random.default_rng(0), list(corpus["text"])[:count]
    sentences = [split_sentences(text) for text in corpus["text"]]
    labels = corpus["label"].to_numpy()
    while len(texts) < count:
        alike = np.flatnonzero(labels == rng.choice(labels))
        pool = [sentence for at in rng.choice(alike, 3) for sentence in sentences[at]]
        texts.append(" ".join(pool[at] for at in rng.permutation(len(pool))[::3]))
    return texts


def ingest(texts: list[str]) -> tuple[float, float]:
    """Seconds from raw text to stored clusters, and the process's peak memory in GB."""
    with scratch_model() as model:  # loads the kernels and the dictionary
        model.add(ids(300), [f"{text} ." for text in texts[:300]])
    lexicon.cache_clear()
    start = time.perf_counter()
    with scratch_model() as model:
        model.add(ids(len(texts)), texts)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def ingest_afresh(texts: list[str]) -> tuple[float, float]:
    """In a new process, which remembers no word or text."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(ingest, texts).result()


def pipeline(texts: list[str], topics: int) -> np.ndarray:
    reduced = TruncatedSVD(100).fit_transform(TfidfVectorizer().fit_transform(texts))
    return KMeans(topics).fit_predict(reduced)


def plain_centroids(lengths: object, documents: list[np.ndarray]) -> list[int]:
    """Equation 5 on scipy's Dijkstra, which runs once for each distinct word."""
    words = np.unique(np.concatenate(documents))
    rows = dict(zip(words, dijkstra(lengths, indices=words), strict=True))
    return [
        int(sum(rows[word] for word in document).argmin()) if len(document) else -1
        for document in documents
    ]


def speed(verdict: Verdict, name: str, corpus: pd.DataFrame) -> None:
    texts = articles(corpus, 20_000)
    peer = timed(pipeline, texts[:2000], corpus["label"].nunique())[0]
    small = min(ingest_afresh(texts[:2000])[0] for _ in range(2))
    large, memory = ingest_afresh(texts)
    print(f"{name}: 2,000 in {small:.2f} s (scikit-learn {peer:.2f} s), 20,000 in {large:.1f} s")
    verdict.at_most(f"{name} 2,000 articles, times scikit-learn", small / peer, 3)
    verdict.at_most(f"{name} 20,000 articles, times 2,000", large / small, 15)
    verdict.at_most(f"{name} 20,000 articles, GB", memory, 2)

    texts = texts[:500]
    distance = recocluster.component("distance", "centroid-term")
    distance = distance.with_state(distance.fit(texts))
    documents = distance.leading_words(distance.read(texts))
    ours, found = timed(centroid_nodes, distance.graph, documents)
    plain, expected = timed(plain_centroids, distance.graph.adjacency().astype(float), documents)
    print(f"{name}: 500 centroid terms in {ours:.2f} s (scipy {plain:.2f} s)")
    verdict.at_most(f"{name} centroid terms unlike scipy's", (found != expected).sum(), 0)
    verdict.at_least(f"{name} centroid terms, times faster than scipy", plain / ours, 5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=["quality", "speed"])
    parser.add_argument("files", nargs="+", type=Path)
    arguments, outcome = parser.parse_args(), Verdict()
    for path in arguments.files:
        part = quality if arguments.part == "quality" else speed
        part(outcome, path.name.split(".")[0], pd.read_json(path, lines=True))
    outcome.finish()
