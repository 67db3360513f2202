"""Scoring a model on items that it has not seen, and the baselines to set beside it."""
