import contextlib
import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import pathemb
from tests.graphs import write_folder


@pytest.fixture
def folder(bibliography):
    return write_folder(bibliography, "data")


def lines_of(path):
    return [line.split("\t") for line in Path(path).read_text().splitlines()]


def map_at(k, lines, labels):
    """From the files alone."""
    true, scored = {}, {}
    for item, target, label in labels:
        true.setdefault(item, set()).update([target] * (label == "1"))
    for item, target, *_, score in lines:
        scored.setdefault(item, []).append((-float(score), target in true[item]))
    hits = {item: [hit for _, hit in sorted(found)[:k]] for item, found in scored.items()}
    return np.mean(
        [sum(np.cumsum(hits[item]) * hits[item] / np.arange(1, k + 1)) / min(k, len(true[item])) for item in true]
    )


def test_train_rank_and_evaluate_agree(cli, folder):
    trained = cli("train", folder, "--dim", 32)
    assert (trained.status, trained.err) == (0, "") and "data.pathemb" in trained.out and "\x1b" not in trained.out
    items, labels = ("--items", folder / "test_feature.txt"), lines_of(folder / "test_target.txt")
    assert (
        "Skipped" in cli("rank", "data.pathemb", *items, "--candidates", folder / "test_target.txt", "-o", "listed").err
    )
    cli("rank", "data.pathemb", *items, "-o", "top")
    among = cli("evaluate", "data.pathemb", folder, "--json").json()["among"]
    assert [line[:3] for line in lines_of("listed")] == labels
    assert among["candidates"]["map@3"]["mean"] == pytest.approx(map_at(3, lines_of("listed"), labels))
    assert 0.2 < among["all"]["map@10"]["mean"] == pytest.approx(map_at(10, lines_of("top"), labels))
    assert cli("train", folder, "--dim", 16, "--json").json()["model"] == "data-2.pathemb"


def test_the_other_commands(cli, model):
    model.save("m")
    assert "generated" in cli("demo").out
    assert cli("inspect", "demo://", "--json").json()["estimate"]["bytes"] > 2498 * 128 * 4
    assert [found["key"] for found in cli("similar", "m", "Paper:P7", "--json").json()["similar"]] == [
        key for key, _ in model.similar("Paper", "P7")
    ]
    one = cli("rank", "m", "-f", "title=Fast mesh zebra", "-f", "Paper=P7", "-k", 2, "--json").json()
    assert [found["target"] for found in one["predictions"]] == [
        found.key for found in model.rank({"title": "Fast mesh", "Paper": "P7"}, 2)
    ]
    assert "'zebra'" in one["messages"][1]
    assert {found["item"] for found in cli("rank", "m", "--json").json()["predictions"]} == {
        f"P{n}" for n in range(1991, 2001)
    }
    assert "shares" in cli("rank", "m", "--item", "P7").out and "tf-idf" in cli("report", "m").out


def test_settings_come_from_toml_and_the_model_records_them(cli):
    Path("s.toml").write_text(
        'predict = "Paper-Author"\ndim = 24\nseed = 1\npaths = ["Author-Paper"]\npasses = 2\n'
        '[load]\ntext = "Paper.title"\n'
    )
    cli("train", "demo://300", "--settings", "s.toml", "--seed", 2, "--set", "dropout=0.25", "-o", "m")
    model = pathemb.Model.load("m")
    assert (model.dim, model.settings.seed, model.settings.dropout, "Word" in model.graph.nodes) == (24, 2, 0.25, True)
    assert cli("train", "demo://320", "--start", "m", "--json").json()["graph"]["nodes"]["Paper"] == 320
    Path("s.toml").write_text("dimm = 3")
    assert cli("train", "demo://300", "--settings", "s.toml").fails_with("s.toml", "Did you mean 'dim'")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["trian"], ["train"]),
        (["train", "demo://", "--dimm", "3"], ["--dim"]),
        (["train", "nowhere", "-o", "m"], ["Cannot read nowhere"]),
        (["train", "bad.txt", "-o", "m"], ["bad.txt, line 2"]),
        (["train", "bad.txt", "-o", "no/m"], ["Cannot write no/m"]),
        (["train", "bad.txt", "-o", "bad.txt"], ["is an input"]),
        (["train", "bad.txt", "--write", "bad.txt"], ["is an input"]),
        (["train", "demo://", "-o", "m", "--write", "v.txt"], [".parquet"]),
        (["train", "demo://", "-o", "m", "--dim", "-1"], ["dim is -1"]),
        (["train", "demo://", "-o", "m", "--predict", "Paper-Autor"], ["'Author'"]),
        (["train", "demo://", "-o", "m", "--set", "network_rate=10"], ["diverged"]),
        (["train", "demo://", "--database", "x"], ["database"]),
        (["similar", "m", "Papr:P7x"], ["no node"]),
        (["rank", "m", "-f", "Word=zebra"], ["knows none", "'zebra'"]),
        (["rank", "m", "--item", "p7"], ["Did you mean 'P7'"]),
        (["evaluate", "m", "demo://"], ["nothing to evaluate"]),
        (["demo", "neo4j://neo4j:s3cr@t@localhost"], ["***"]),
    ],
)
def test_one_clear_error_and_nothing_lost(cli, model, arguments, words):
    model.save("m")
    Path("bad.txt").write_text("a b 1\na c x\nb c 1\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cli(*arguments).fails_with(*words)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.slow
def test_in_a_terminal_there_is_live_progress_and_names_stay_text():
    names = ["[bold]x[/]", "\x1b[2Jy", ":smile:"]
    pathemb.convert(nx.complete_graph(names), "g.json")
    shown = b""
    for arguments in (["train", "g.json", "-o", "m", "--set", "samples=8000000"], ["similar", "m", ":smile:"]):
        reader, writer = pty.openpty()
        environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
        with subprocess.Popen(
            [sys.executable, "-m", "pathemb", *arguments], stdout=writer, stderr=writer, env=environment
        ):
            os.close(writer)
            with contextlib.suppress(OSError):
                while piece := os.read(reader, 4096):
                    shown += piece
        os.close(reader)
    assert (
        all(text in shown for text in (b"samples/s", b"loss", b"[bold]x[/]", b":smile:")) and b"\x1b[2Jy" not in shown
    )


def test_help_and_completion_import_nothing_heavy(python):
    code = """
import sys, pathemb.cli
sys.argv = ["pathemb", "--help"]
try: pathemb.cli.main()
except SystemExit: print([name for name in ("numpy", "numba", "polars", "scipy") if name in sys.modules])
"""
    assert "evaluate" in (shown := python(code)) and shown.endswith("[]\n")
    assert python(
        code, _PATHEMB_COMPLETE="complete_bash", COMP_WORDS="pathemb train --pred", COMP_CWORD="2"
    ).split() == ["--predict", "--predictions", "[]"]


@pytest.mark.slow
def test_a_read_only_install_with_no_home(python, tmp_path):
    # Files stand where the cache folders would go, which stops even root from making them.
    shutil.copytree(Path(pathemb.__file__).parent, "pathemb", ignore=shutil.ignore_patterns("__pycache__"))
    for blocked in ("pathemb/kernels/__pycache__", "home"):
        Path(blocked).touch()
    code = "import json, pathemb; model = pathemb.train(pathemb.load('demo://50'), objective='original');"
    code += "print(json.dumps([pathemb.__file__, model.dim]))"
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "home/none"))
    assert json.loads(python(code, **nowhere)) == [str(tmp_path / "pathemb/__init__.py"), 128]


CLASSIC = (
    "classic -network data/network.txt -node2type data/node_type.txt -train data/train_target.txt -train_f "
    "data/train_feature.txt -test data/test_target.txt -test_f data/test_feature.txt --json"
)


def test_classic_runs_the_originals_demo_line_and_resumes(cli, folder):
    flags = (
        "-binary 1 -size 32 -negative 5 -samples 1 -map_topk 5 -net_loss 0 -supf_loss 0 -supf_negative_by_sampling 0. "
        "-supf_neg_sampling_pow 0. -supf_neg_base_deg 0 -threads 11 -omega 0.3 -lr_emb 0.1 -reg_emb 0. -supf_dropout 0."
    )
    found = cli(*CLASSIC.split(), *flags.split(), "-output", "v", "-pred", "p").json()["among"]["candidates"]["map@5"][
        "mean"
    ]
    assert 0.4 < found == pytest.approx(map_at(5, lines_of("p"), lines_of(folder / "test_target.txt")))
    cli(*CLASSIC.split(), "-samples", 0, "-input", "v.pathemb", "-pred", "again")
    cli(*CLASSIC.split(), "-samples", 0, "-input", "v", "-output", "w", "-binary", 1)
    assert lines_of("again") == lines_of("p") and Path("w").read_bytes() == Path("v").read_bytes()


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (
            "",
            {
                "dim": 32,
                "threads": 1,
                "network_share": 0.5,
                "network_rate": 0.025,
                "type_rate": 0.00025,
                "path_bias_rate": 0.00025,
            },
        ),
        (
            "-threads 3 -train_threads 1 -lr_emb 0.2 -lr_net_emb 0.01",
            {"threads": 4, "network_share": 0.75, "task_rate": 0.2, "network_rate": 0.01},
        ),
        (
            "-train_percent 0 -supf_loss 2 -net_loss 1",
            {"network_share": 1, "task_loss": "logistic", "network_loss": "hinge"},
        ),
        (
            "-supf_negative_by_sample 0.25 -reg_emb 0.1 -train_percent 0.5",
            {"listed_negative_share": 0.75, "task_l2": 0.1, "network_l2": 0.1},
        ),
    ],
)
def test_classic_flags_become_settings(cli, folder, flags, expected):
    assert expected.items() <= cli(*CLASSIC.split(), "-samples", 0.01, *flags.split()).json()["settings"].items()


def test_classic_path_files(cli, folder):
    def paths(*flags):
        return cli(*CLASSIC.split(), "-samples", 0.01, *flags).json()["settings"]["paths"]

    Path("sets").write_text("WROTE\nCITES title\n")
    Path("conf").write_text("WROTE 3 Reverse context 0.5 2\r\n\r\n")
    assert len(paths("-path_file", "sets", "-path_line", 1)) == 2
    assert paths("-path_conf_file", "conf", "-row_reweighting", 1) == [
        {
            "pattern": "(paper)-[WROTE]->(author)",
            "weight": 3,
            "direction": "reverse",
            "context": True,
            "noise_power": 0.5,
            "base_degree": 2,
            "row_power": 0.75,
        }
    ]
    assert cli(*CLASSIC.split(), "-path_conf_file", "sets").fails_with("sets, line 1")
    assert cli(*CLASSIC.split(), "-omega", 2).fails_with("-omega is 2")
    assert cli(*CLASSIC.split(), "-size", 0).fails_with("-size is 0")
    assert cli(*CLASSIC.split(), "-sizes", 3).fails_with("Did you mean '-size'")
