"""Drawing pairs along meta-paths, and dealing them out to threads."""
