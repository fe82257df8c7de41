"""Strategies that say how near is near enough."""
