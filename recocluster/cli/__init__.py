"""The command line: `recocluster VERB DB ...`. Each module registers its verbs on import."""

from recocluster.cli import items, queries, serving, tuning, upkeep  # noqa: F401
from recocluster.cli.base import cli

__all__ = ["cli"]
