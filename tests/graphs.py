"""Small generated graphs whose right answers are known."""

from pathlib import Path

import numpy as np
import polars as pl

from pathemb.plugin import Graph, Keys, Relation

DEMO = {"text": "Paper.title", "category": "Paper.venue", "time": "Paper.year"}


def build(sizes, **relations):
    """Each relation is (source, target, rows, columns) and perhaps weights. Keys are as in a0, a1."""
    nodes = {kind: Keys([f"{kind[0].lower()}{n}" for n in range(size)]) for kind, size in sizes.items()}
    return Graph(
        nodes,
        tuple(
            Relation.from_edges(source, name, target, *edges, shape=(sizes[source], sizes[target]))
            for name, (source, target, *edges) in relations.items()
        ),
    )


def edges_of(graph):
    return {
        (*relation.signature, graph.nodes[relation.source][row], graph.nodes[relation.target][column]): float(weight)
        for relation in graph.relations
        for row, column, weight in zip(*relation.edges(), strict=True)
    }


def contents(graph):
    return {kind: set(keys) for kind, keys in graph.nodes.items()}, edges_of(graph)


def communities(nodes=1200, groups=8, degree=8, inside=0.85, seed=0):
    """Node n is in group n % groups."""
    random = np.random.default_rng(seed)
    sources = np.repeat(np.arange(nodes), degree // 2)
    near = random.integers(nodes // groups, size=len(sources)) * groups + sources % groups
    targets = np.where(random.random(len(sources)) < inside, near, random.integers(nodes, size=len(sources)))
    return build({"Node": nodes}, knows=("Node", "Node", sources, targets))


def same_group_share(model, groups=8):
    """The share of nodes whose nearest neighbour is in their own group."""
    keys, vectors = model.vectors("Node")
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    group = np.array([int(k[1:]) % groups for k in keys])
    return (group[(units @ units.T - 2 * np.eye(len(units))).argmax(axis=1)] == group).mean()


def help_desk(seed=0):
    """Tickets go to an engineer of the team that owns their tags. Engineers have too few tickets to show their team,
    so the path to Squad is the planted one. Hobbies and desks are noise.
    """
    random, teams, size, tickets = np.random.default_rng(seed), 100, 16, 3000
    engineers, team = np.arange(teams * size), random.integers(teams, size=tickets)
    tagged = np.arange(tickets)
    return build(
        {"Ticket": tickets, "Engineer": len(engineers), "Tag": teams * 10, "Squad": teams, "Hobby": 100, "Desk": 400},
        ASSIGNED=("Ticket", "Engineer", np.arange(tickets), team * size + random.integers(size, size=tickets)),
        TAGGED=("Ticket", "Tag", tagged, team[tagged] * 10 + random.integers(10, size=len(tagged))),
        MEMBER=("Engineer", "Squad", engineers, engineers // size),
        LIKES=("Engineer", "Hobby", engineers, random.integers(100, size=len(engineers))),
        SITS=("Engineer", "Desk", engineers, random.integers(400, size=len(engineers))),
    )


def write_folder(graph, folder, test_items=100):
    """A bibliography in the original's format. The last papers with authors are the test, with 20 candidates each."""
    folder, random = Path(folder), np.random.default_rng(0)
    edges = [(f"{a}".replace(" ", "_"), f"{b}".replace(" ", "_"), name) for (_, name, _, a, b) in edges_of(graph)]
    edges = [(b, a, name) if name == "WROTE" else (a, b, name) for a, b, name in edges]
    last = max(int(a[1:]) for a, _, name in edges if name == "WROTE") - test_items
    train, test = ([edge for edge in edges if (int(edge[0][1:]) <= last) == early] for early in (True, False))
    types = {"WROTE": "author", "CITES": "paper", "title": "word", "venue": "venue"}
    known = {b: types[name] for _, b, name in train} | {a: "paper" for a, _, _ in train}
    authors, true = [node for node, kind in known.items() if kind == "author"], {}
    for paper, author, name in test:
        if name == "WROTE" and author in known:
            true.setdefault(paper, []).append(author)
    files = {
        "network": [(a, b, 1, name) for a, b, name in train],
        "node_type": known.items(),
        "train_target": [(a, b, 1) for a, b, name in train if name == "WROTE"],
        "train_feature": [(a, b, 1) for a, b, name in train if name != "WROTE"],
        "test_feature": [(a, b, 1) for a, b, name in test if name != "WROTE" and a in true],
        "test_target": [
            (paper, author, int(author in own))
            for paper, own in true.items()
            for author in list(dict.fromkeys([*own, *random.choice(authors, 30)]))[:20]
        ],
    }
    folder.mkdir(exist_ok=True)
    for name, rows in files.items():
        (folder / f"{name}.txt").write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    return folder


def write_vispubdata(bibliography, papers=2000):
    """The latest papers of a bibliography, as the two files of vispubdata that the tutorial starts from."""
    authors = bibliography.relations[0].transposed
    cites = bibliography.relations[1].matrix
    dois = [f"10.1109/TVCG.2022.{3207459 + number}" for number in range(2000)]
    columns = bibliography.properties["Paper"]
    articles = []
    references = []
    for n in range(2000 - papers, 2000):
        names = "::".join(bibliography.nodes["Author"].take(authors[[n]].indices)) or None
        key = f"conf/{columns['venue'][n]}/{n}"
        articles.append((key, columns["title"][n], names, columns["year"][n], f"https://doi.org/{dois[n]}"))
        references.append((dois[n], ";".join(dois[cited].lower() for cited in cites[[n]].indices)))
    rows = pl.DataFrame(articles, orient="row").write_csv(include_header=False)
    Path("VIS-author-articles.csv").write_text(f"title,author,year,ee\n{rows}")
    pl.DataFrame(references, ["DOI", "citedPapers"], orient="row").write_csv("citations_references_vispubdata.csv")
