"""The command line: `recocluster VERB DB ...`. Each module registers its verbs on import."""

from recocluster.cli.base import cli

__all__ = ["cli"]
