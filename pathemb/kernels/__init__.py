"""Compiled code: arrays in, counters out."""
