"""Neo4j: read a live graph, write vectors back, and query them in Cypher. Needs neither APOC nor GDS."""

from pathemb_neo4j.adapter import Neo4jAdapter

__all__ = ["Neo4jAdapter"]
