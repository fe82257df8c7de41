"""Reads the files people have, in batches, as items or as events."""

from recocluster.files.events import Events, read_events
from recocluster.files.formats import open_table
from recocluster.files.items import ItemReader
from recocluster.files.layout import Layout
from recocluster.files.source import Options
from recocluster.files.table import Table

__all__ = ["Events", "ItemReader", "Layout", "Options", "Table", "open_table", "read_events"]
