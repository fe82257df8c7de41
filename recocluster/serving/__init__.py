"""Events in, recommendations out."""
