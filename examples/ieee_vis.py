"""Rank the authors of unseen IEEE VIS papers.

    python examples/ieee_vis.py FOLDER

FOLDER has two files from vispubdata (Isenberg et al., github.com/pisenberg/vispubdata), which draws on dblp and
Crossref: VIS-author-articles.csv and citations_references_vispubdata.csv.
"""

import sys
from pathlib import Path

import polars as pl

import pathemb

LAST_TRAINING_YEAR = 2021
folder = Path(sys.argv[1])

# This file's header has four names for its five fields.
columns = ["key", "title", "author", "year", "url"]
articles = pl.read_csv(folder / "VIS-author-articles.csv", has_header=False, skip_rows=1, new_columns=columns)
references = pl.read_csv(folder / "citations_references_vispubdata.csv", infer_schema=False)
papers = (
    articles.with_columns(doi=pl.col("url").str.to_lowercase().str.extract(r"doi\.org/([^:\s]+)"))
    .join(references.select(doi=pl.col("DOI").str.to_lowercase(), cited="citedPapers"), on="doi")
    .unique("doi", keep="first")
    .sort("doi")
)


def graph_of(papers: pl.DataFrame) -> pathemb.Graph:
    """References to papers outside `papers` are left out."""
    known = papers["doi"].implode()
    cited = pl.col("cited").str.to_lowercase().str.split(";").list.filter(pl.element().is_in(known))
    tables = {
        "papers:doi=Paper": papers.select("doi", "title", "year"),
        "BY:doi=Paper,author=Author": papers.select("doi", "author"),
        "CITES:doi=Paper,cited=Paper": papers.select("doi", cited),
    }
    return pathemb.load(tables, split="author=::", text="Paper.title", time="Paper.year")


model = pathemb.train(graph_of(papers.filter(pl.col("year") <= LAST_TRAINING_YEAR)), predict="Paper-Author")
result = pathemb.evaluate(model, graph_of(papers))
print(model.graph)
print(f"MAP@10 among all authors, on {result['items']} later papers: {result['among']['all']['map@10']['mean']:.3f}")
for author, score, why in model.rank({"title": "Direct volume rendering of large simulations"}, k=5):
    print(f"{score:6.2f}  {author}: {why}")
