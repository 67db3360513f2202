site_name: pathemb
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
nav:
  - index.md
  - tutorial.md
  - Questions: [links.md, labels.md, properties.md]
  - Sources: [neo4j.md, networkx.md, formats.md, graph-files.md]
  - Running: [running.md, python.md, report.md, settings.md, cluster.md, classic.md]
  - Reference: [api.md, method.md, benchmarks.md, adapters.md, architecture.md]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            members_order: source
