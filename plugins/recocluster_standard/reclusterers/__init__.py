"""Methods that regroup placed items."""
