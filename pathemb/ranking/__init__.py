"""Ranking targets for items: queries, the exact index, evidence, the blend and explanations."""
