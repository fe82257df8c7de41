"""Small made-up articles on a few subjects."""

import numpy as np

import recocluster

SUBJECTS = {
    "football": "goal striker referee stadium league goalkeeper penalty coach midfielder trophy",
    "baking": "flour oven dough yeast butter pastry loaf crust sugar baker",
    "space": "rocket orbit satellite astronaut planet telescope comet galaxy launch crater",
    "bees": "hive honey pollen nectar swarm beekeeper wax drone larva blossom",
}
COMMON = ["week", "town", "friend", "morning", "story", "visitor"]
OLD = ["football", "baking", "space"]


def articles(subjects, each, seed=0):
    """Texts and their subjects, in turn."""
    rng, texts = np.random.default_rng(seed), []
    for subject in subjects * each:
        sentences = [
            "The {} and the {} were with a {} in the {}.".format(
                *rng.choice(SUBJECTS[subject].split(), 3, replace=False), rng.choice(COMMON)
            )
            for _ in range(rng.integers(3, 7))
        ]
        texts.append(" ".join(sentences))
    return texts, subjects * each


def fitted(name, texts, **settings):
    distance = recocluster.component("distance", name, **settings)
    return distance.with_state(distance.fit(texts))
