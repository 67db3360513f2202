"""What describes an item: properties turned into nodes, and the pooling of their vectors."""
