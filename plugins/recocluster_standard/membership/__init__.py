"""Rules that decide which cluster an arriving item joins."""
