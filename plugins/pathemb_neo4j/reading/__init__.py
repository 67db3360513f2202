"""Reading a graph from a database that may be changing."""
