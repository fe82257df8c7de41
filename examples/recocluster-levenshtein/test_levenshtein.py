from recocluster_levenshtein import Levenshtein

from recocluster.testing import conform


def test_it_conforms():
    conform(Levenshtein)


def test_it_counts_edits():
    points = Levenshtein().encode(["kitten", "sitting", "KITTEN", ""])
    assert Levenshtein().matrix(points[:1], points).tolist() == [[0, 3, 0, 6]]
