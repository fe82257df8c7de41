"""Live clustering for recommenders: one SQLite file, no cluster count, ids that last."""
