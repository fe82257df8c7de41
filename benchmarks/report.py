"""The report's size and time on a large model: python benchmarks/report.py [ITEMS]"""

import sys

from common import Verdict, ids, scratch_model, synthetic_embeddings, timed

import recocluster


def main(count: int = 1_000_000) -> None:
    verdict = Verdict()
    with scratch_model() as model:
        titles = [{"title": f"Item number {number}"} for number in range(count)]
        model.add(ids(count), synthetic_embeddings(count, 16, 0)[0], titles)
        page = model.path.with_suffix(".html")

        def report() -> None:
            with recocluster.open(model.path) as fresh:
                fresh.report(page)

        print(f"{count:,} items: {timed(report)[0]:.1f} s from opening the file to the page")
        verdict.at_most("megabytes", page.stat().st_size / 1e6, 10)
    verdict.finish()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
