"""Turning a graph and its task into vectors."""
