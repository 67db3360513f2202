#!/bin/sh
# Loads the generated bibliography into the Neo4j of NEO4J_URI, unless it has a graph; trains; and writes back.
set -eu
pathemb inspect neo4j:// >/dev/null 2>&1 || pathemb convert demo:// neo4j://
pathemb train neo4j:// --predict Paper-Author --text Paper.title --category Paper.venue --time Paper.year \
    --write neo4j://
