"""Ask in Cypher for the likely authors of papers that have none. Run neo4j_train.py first; this needs no pathemb."""

import os

import neo4j

LIKELY_AUTHORS = """
MATCH (paper:Paper) WHERE NOT (paper)<-[:WROTE]-() AND paper.embedding_query IS NOT NULL
CALL db.index.vector.queryNodes('pathemb Author.embedding_target', 400, paper.embedding_query) YIELD node
WITH paper, node ORDER BY vector.similarity.cosine(node.embedding_target, paper.embedding_query) DESC
RETURN paper.title AS title, collect(node.name)[..3] AS authors
"""

auth = os.environ.get("NEO4J_USERNAME", "neo4j"), os.environ["NEO4J_PASSWORD"]
with neo4j.GraphDatabase.driver(os.environ["NEO4J_URI"], auth=auth) as driver:
    for title, authors in driver.execute_query(LIKELY_AUTHORS).records:
        print(f"{title}: {', '.join(authors)}")
