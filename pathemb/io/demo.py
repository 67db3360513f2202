"""A generated bibliography with readable names and planted structure: authors work in labs, and labs on topics."""

from itertools import chain, islice, product
from typing import Any

import numpy as np
import polars as pl

from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.graph.keys import Keys
from pathemb.graph.provenance import Provenance
from pathemb.graph.relation import Relation
from pathemb.io.adapter import Adapter, Selection

_GIVEN = "Ada Bilal Chen Dara Emil Fatima Goran Hana Ines Jun Kofi Lena Mateo Noor Omar Priya Rosa Sven Tariq Uma Wen"
_FAMILY = "Abara Berg Costa Dahl Eze Farouk Gill Haas Ito Jha Kim Lund Mora Novak Okafor Park Quist Rao Silva Tan Wu"
_TOPICS = {
    "Graphics": "volume rendering shading mesh texture light voxel surface ray splat gpu contour colour camera",
    "Networks": "graph layout community centrality motif edge bundling embedding walk hub matching flow cut path",
    "Language": "parsing translation grammar syntax corpus tag dialogue speech lexicon verb topic summary tree sense",
    "Databases": "query index join transaction storage log replica schema optimiser cache column stream view lock",
    "Robotics": "grasp motion planning control sensor map gait drone touch navigation swarm actuator pose balance",
    "Biology": "protein genome folding sequence cell enzyme mutation alignment clade gene tissue receptor assay virus",
}
_OPENINGS = "Fast Robust Adaptive Scalable Learning Interactive Exact Sparse Parallel Revisiting"
_LAB_SIZE = 6
_PAPERS_PER_LAB = 24


def _author_names(count: int, random: np.random.Generator) -> list[str]:
    people = [" ".join(name) for name in random.permutation(list(product(_GIVEN.split(), _FAMILY.split())))]
    people += [name.replace(" ", f" {letter}. ") for letter in "JMR" for name in people]
    namesakes = (f"{name} {number}" for number in range(2, count) for name in people)
    return list(islice(chain(people, namesakes), count))


def bibliography(papers: int = 2000, seed: int = 0) -> Graph:
    """Papers have a `title`, `venue` and `year`. The last few have no authors yet."""
    random = np.random.default_rng(seed)
    labs = max(papers // _PAPERS_PER_LAB, 2)
    names = _author_names(labs * _LAB_SIZE, random)
    venues = list(_TOPICS)
    vocabulary = [text.split() for text in _TOPICS.values()]
    taste = random.dirichlet(np.full(len(vocabulary[0]), 0.4), len(names))
    activity = random.dirichlet(np.full(_LAB_SIZE, 2.0), labs)
    by_lab: list[list[int]] = [[] for _ in range(labs)]
    by_topic: list[list[int]] = [[] for _ in venues]
    titles = []
    places = []
    wrote: list[tuple[int, int]] = []
    cites: list[tuple[int, int]] = []
    for paper, lab in enumerate(random.integers(labs, size=papers)):
        topic = lab % len(venues)
        team = lab * _LAB_SIZE + random.choice(_LAB_SIZE, random.integers(1, 4), replace=False, p=activity[lab])
        chances = taste[team].mean(axis=0) + 0.005
        words = random.choice(vocabulary[topic], 4, replace=False, p=chances / chances.sum())
        titles.append("{} {} {} for {} {}".format(random.choice(_OPENINGS.split()), *words))
        places.append(venues[topic if random.random() < 0.85 else random.integers(len(venues))])
        sources = [by_lab[lab] if random.random() < 0.3 else by_topic[topic] for _ in range(random.integers(2, 8))]
        references = {earlier[random.integers(len(earlier))] for earlier in sources if earlier}
        cites += [(paper, cited) for cited in sorted(references)]
        wrote += [(author, paper) for author in team if paper < papers - max(papers // 200, 1)]
        by_lab[lab].append(paper)
        by_topic[topic].append(paper)
    years = 2005 + 20 * np.arange(papers) // papers
    return Graph(
        {"Paper": Keys([f"P{paper + 1}" for paper in range(papers)]), "Author": Keys(names)},
        (
            Relation.from_edges("Author", "WROTE", "Paper", *np.transpose(wrote), shape=(len(names), papers)),
            Relation.from_edges("Paper", "CITES", "Paper", *np.transpose(cites), shape=(papers, papers)),
        ),
        {"Paper": {"title": pl.Series(titles), "venue": pl.Series(places), "year": pl.Series(years)}},
        provenance=Provenance(key_properties={"Paper": ("id",), "Author": ("name",)}),
    )


class DemoAdapter(Adapter):
    """``demo://`` is the generated bibliography, and ``demo://5000`` one with that many papers."""

    def read(self, source: Any, selection: Selection) -> Graph:
        size = source.partition("://")[2] or "2000"
        if not size.isdecimal() or not 50 <= int(size) <= 1_000_000:
            raise PathembError(f"{source} is not a size. Ask for 50 to 1000000 papers, as in demo://5000.")
        return bibliography(int(size))
