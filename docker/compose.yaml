# NEO4J_PASSWORD=... docker compose -f docker/compose.yaml up
services:
  neo4j:
    image: neo4j:5.26
    # The image's own NEO4J_AUTH cannot hold a password with a slash.
    entrypoint:
      - tini
      - -g
      - --
      - sh
      - -ec
      - |
        neo4j-admin dbms set-initial-password -- "$$INITIAL_PASSWORD"
        chown -R neo4j:neo4j /data /logs
        exec /startup/docker-entrypoint.sh neo4j
    environment:
      INITIAL_PASSWORD: ${NEO4J_PASSWORD:?choose a password of 8 characters or more}
      NEO4J_dbms_usage__report_enabled: "false"
      NEO4J_client_allow__telemetry: "false"
    ports:
      - 127.0.0.1:7474:7474
      - 127.0.0.1:7687:7687
    healthcheck:
      test: [CMD, wget, --quiet, --spider, http://localhost:7474]
      interval: 3s
      retries: 60
  pathemb:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    entrypoint: [pathemb-neo4j-demo]
    command: []
    environment:
      NEO4J_URI: bolt://neo4j:7687
      NEO4J_PASSWORD: ${NEO4J_PASSWORD}
    depends_on:
      neo4j:
        condition: service_healthy
