"""Train on the bibliography in NEO4J_URI, and write the vectors back.

`pathemb convert demo:// neo4j://` loads a generated one into an empty database.
"""

import pathemb

graph = pathemb.load("neo4j://", text="Paper.title", category="Paper.venue", time="Paper.year")
model = pathemb.train(graph, predict="Paper-Author")
model.save("bibliography.pathemb")
written = pathemb.write(model, "neo4j://")
print(*written.lines, *written.queries.values(), sep="\n")
