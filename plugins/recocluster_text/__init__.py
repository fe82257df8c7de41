"""Text: centroid terms and distance profiles on a term co-occurrence graph."""
