"""The arguments and options that several commands share."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from pathemb.errors import PathembError

Sources = Annotated[
    list[str],
    Argument(
        metavar="SOURCE...",
        help="A Neo4j URL, a folder or edge file, a NetworkX file, or tables as in cites.csv:a=Paper,b=Paper",
    ),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file from `pathemb train`.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
VectorsOnly = Annotated[bool, Option("--vectors-only", help="Score as Cypher does, without the path evidence.")]
Count = Annotated[int, Option("-k", min=1, metavar="N", help="How many results.")]

Text = Annotated[list[str] | None, Option(metavar="Type.property", help="Turn a text's words into nodes.")]
Category = Annotated[list[str] | None, Option(metavar="Type.property", help="Turn a property's values into nodes.")]
Number = Annotated[list[str] | None, Option(metavar="Type.property", help="Use a number or a date as an input.")]
Vector = Annotated[list[str] | None, Option(metavar="Type.property", help="Use a list of numbers as an input.")]
Encoder = Annotated[
    str | None, Option(metavar="NAME", help="A sentence encoder for --text, such as Xenova/all-MiniLM-L6-v2.")
]
Time = Annotated[str | None, Option(metavar="Type.property", help="The times of nodes or edges: Paper.year, RATED.at.")]
Before = Annotated[str | None, Option(metavar="TIME", help="Learn only from what is earlier.")]
Name = Annotated[list[str] | None, Option(metavar="Type.property", help="What to show beside a key.")]
Split = Annotated[list[str] | None, Option(metavar="COLUMN=;", help="A column whose cells hold lists.")]
Types = Annotated[list[str] | None, Option("--type", metavar="NAME", help="Use only these node types.")]
Relations = Annotated[list[str] | None, Option("--relation", metavar="NAME", help="Use only these relations.")]
Weight = Annotated[str | None, Option(metavar="NAME", help="The edge property with weights.  [default: weight]")]

Database = Annotated[str | None, Option(metavar="NAME", help="The Neo4j database.")]
KeyProperties = Annotated[list[str] | None, Option("--key", metavar="Label.property", help="A Neo4j label's key.")]
Queries = Annotated[
    list[str] | None, Option("--query", metavar="NAME=CYPHER", help="A relation from a query: source, target, weight.")
]
Property = Annotated[str | None, Option(metavar="NAME", help="Where vectors go on a node.  [default: embedding]")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace files, properties and indexes that pathemb did not write.")
]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would be written to Neo4j, and change nothing.")]
Predictions = Annotated[
    int | None,
    Option(min=0, metavar="K", help="In Neo4j, link each item without targets to its K likeliest; 0 unlinks."),
]
AllItems = Annotated[bool, Option("--all", help="With --predictions: every item, also those that have targets.")]
Extra = Annotated[list[str] | None, Option("--option", metavar="NAME=VALUE", help="Any other option of an adapter.")]

Predict = Annotated[
    str | None, Option(metavar="TASK", help="Links to rank, as in Paper-Author, or a property, as in Author.area.")
]
Dim = Annotated[int | None, Option(metavar="N", help="Dimensions.  [default: 256 with a task, else 128]")]

ADAPTER = ("database", "keys", "queries", "split", "property", "dry_run", "predictions", "all_items", "remove")


def given(context: Context, names: tuple[str, ...]) -> dict[str, Any]:
    """The options among `names` that the user gave."""
    values = ((name, context.params.get(name)) for name in names)
    return {name: value for name, value in values if value is not False and value not in (None, [], ())}


def reading_options(context: Context) -> dict[str, Any]:
    from pathemb.io.loading import READING_OPTIONS

    return given(context, READING_OPTIONS)


def adapter_options(context: Context) -> dict[str, Any]:
    return given(context, ADAPTER) | values_from(context.params.get("extra"))


def assignments(texts: list[str] | None) -> list[tuple[str, str]]:
    for text in texts or ():
        if "=" not in text:
            raise PathembError(f"{text!r} has no value. Write it as NAME=VALUE.")
    return [(name.strip(), value) for name, _, value in (text.partition("=") for text in texts or ())]


def values_from(texts: list[str] | None) -> dict[str, Any]:
    return {name: _value(text) for name, text in assignments(texts)}


def one_source(sources: list[str]) -> str | list[str]:
    return sources[0] if len(sources) == 1 else list(sources)


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
