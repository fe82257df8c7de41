"""Distances between vectors, records and sets."""
