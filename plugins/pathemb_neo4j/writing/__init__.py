"""Writing graphs, vectors and predictions to a database that may be in use."""
