"""Ranking targets for items, and measuring how well."""
