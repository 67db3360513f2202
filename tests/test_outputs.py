"""An existing file is replaced only by pathemb's output of the same kind, and its ending decides its format."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import pathemb
from pathemb import Model, PathembError
from pathemb.storage import archive, files

TRAIN = "train", "e1.csv", "--dim", 4


def files_here():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.fixture(autouse=True)
def users_files(in_scratch_folder, model):
    for name in ("e1.csv", "e2.csv", "e3.csv"):
        Path(name).write_text("source,target\na,b\nb,c\nc,d\n")
    Path("job.toml").write_text("dim = 4\n")
    for name in ("my.db", "notes", "page.html", "top.txt", "vectors.bin"):
        Path(name).write_text("mine\n")
    model.save("m.pathemb")


@pytest.mark.parametrize(
    "arguments",
    [
        ("convert", "e1.csv", "e2.csv", "e3.csv"),
        ("convert", "e1.csv", "m.pathemb"),
        ("export", "m.pathemb", "e3.csv"),
        ("rank", "m.pathemb", "-o", "top.txt"),
        ("report", "m.pathemb", "-o", "page.html"),
        (*TRAIN, "-o", "notes"),
        (*TRAIN, "--write", "vectors.bin"),
        ("classic", "-network", "e1.csv", "-samples", 0.01, "-output", "notes"),
    ],
)
def test_a_file_of_the_users_is_replaced_only_on_request(cli, arguments):
    before = files_here()
    assert cli(*arguments).fails_with("--overwrite")
    assert files_here() == before
    assert cli(*arguments, "--overwrite").status == 0
    assert cli(*arguments).status == 0, "Now the file is pathemb's own."


@pytest.mark.parametrize(
    "arguments",
    [
        ("rank", "m.pathemb", "--source", "e1.csv:source=Paper,target=Paper", "-o", "e1.csv"),
        (*TRAIN, "--settings", "job.toml", "-o", "job.toml"),
        ("convert", "e1.csv", "e1.csv"),
        ("export", "m.pathemb", "m.pathemb"),
    ],
)
def test_an_input_is_never_replaced(cli, arguments):
    before = files_here()
    assert cli(*arguments, "--overwrite").fails_with("is an input")
    assert files_here() == before


def test_python_follows_the_same_rule(model):
    before = files_here()
    for write in (
        lambda: pathemb.write(model, "my.db"),
        lambda: pathemb.convert("demo://50", "e2.csv"),
        lambda: model.save("notes"),
        lambda: model.report("page.html"),
        lambda: pathemb.train("demo://50", checkpoint="notes"),
    ):
        with pytest.raises(PathembError):
            write()
    assert files_here() == before


def test_an_output_of_another_kind_is_not_replaced(cli):
    cli("export", "m.pathemb", "out.csv")
    assert cli("rank", "m.pathemb", "-o", "out.csv").fails_with("holds pathemb's vectors")


def test_an_output_that_was_edited_has_become_the_users(cli):
    cli("rank", "m.pathemb", "-o", "out.txt")
    with Path("out.txt").open("a") as file:
        file.write("checked by me\n")
    assert cli("rank", "m.pathemb", "-o", "out.txt").fails_with("--overwrite")


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.csv", lambda path: pl.read_csv(path).rows()),
        ("out.parquet", lambda path: pl.read_parquet(path).rows()),
        ("out.jsonl", lambda path: pl.read_ndjson(path).rows()),
        ("out.json", lambda path: [tuple(row.values()) for row in json.loads(path.read_text())]),
        ("out.txt.gz", lambda path: [line.split("\t") for line in gzip.open(path, "rt")]),  # noqa: SIM115
    ],
)
def test_the_ending_decides_the_format_of_a_ranking(cli, model, name, read):
    assert cli("rank", "m.pathemb", "-o", name).status == 0
    assert [tuple(row[:2]) for row in read(Path(name))] == model.predict().select("item", "target").rows()


@pytest.mark.parametrize(
    "arguments",
    [("rank", "m.pathemb", "-o", "a.xlsx"), ("report", "m.pathemb", "-o", "a.pdf"), (*TRAIN, "-o", "a.csv")],
)
def test_an_ending_that_promises_another_format_is_refused(cli, arguments):
    assert cli(*arguments).fails_with("cannot hold")


def test_the_part_file_of_a_killed_save_goes_with_the_next_write(model):
    code = "import os, pathemb; os.fsync = lambda _: os._exit(9); pathemb.Model.load('m.pathemb').save('copy')"
    subprocess.run([sys.executable, "-c", code])
    assert any(name.startswith(".") for name in files_here())
    model.save("other")
    assert not any(name.startswith(".") for name in files_here())


def test_the_part_file_of_a_living_process_stays(model):
    with files.replacing("slow.txt") as temporary:
        temporary.write_text("half")
        model.save("other")
    assert Path("slow.txt").read_text() == "half"


def test_two_runs_at_once_get_two_files():
    names = []

    def start_another(progress):
        if progress.stage == "Training" and not names:
            names.append(pathemb.train_and_save("e1.csv", settings={"dim": 4}).path.name)
            with pytest.raises(PathembError, match="Another run"):
                pathemb.train_and_save("e1.csv", "e1.pathemb")

    names.append(pathemb.train_and_save("e1.csv", settings={"dim": 4}, progress=start_another).path.name)
    assert names == ["e1-2.pathemb", "e1.pathemb"]


def test_copying_over_an_open_model_changes_no_answer(model):
    opened = Model.load("m.pathemb")
    Path("m.pathemb").write_text("short")
    assert opened.similar("Paper", "P7") == model.similar("Paper", "P7")


@pytest.mark.skipif(os.name == "nt", reason="Files are not mapped on Windows")
def test_copying_over_a_mapped_model_is_an_error_and_replacing_it_is_not(model, monkeypatch):
    monkeypatch.setattr(archive, "LARGEST_COPY", 0)
    replaced = Model.load("m.pathemb")
    model.save("m.pathemb")
    opened = Model.load("m.pathemb")
    Path("m.pathemb").write_text("short")
    assert replaced.similar("Paper", "P7") == model.similar("Paper", "P7")
    with pytest.raises(PathembError, match="written over"):
        opened.similar("Paper", "P7")


def test_every_flipped_bit_of_the_footer_is_damage():
    pathemb.convert("e1.csv", "g.pathemb")
    whole = Path("g.pathemb").read_bytes()
    for bit in range(24 * 8):
        data = bytearray(whole)
        data[-1 - bit // 8] ^= 1 << bit % 8
        Path("g.pathemb").write_bytes(data)
        with pytest.raises(PathembError, match="damaged"):
            pathemb.load("g.pathemb")
