"""Sources and destinations: the adapter protocol, its registry, and loading and writing through it."""
