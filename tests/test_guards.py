"""Settings without effect, passwords, and the machine's limits."""

import subprocess
import sys
from pathlib import Path

import pytest

import pathemb
from pathemb import PathembError, machine
from pathemb.settings import to_toml

TASK = {"predict": "Paper-Author"}
ORIGINAL = TASK | {"objective": "original"}


@pytest.mark.parametrize(
    ("job", "name", "value"),
    [
        *((TASK, *idle) for idle in {"negatives": 50, "network_rate": 0.5, "samples": 7, "network_share": 0.5}.items()),
        *((TASK, *idle) for idle in {"network_loss": "hinge", "task_base_degree": 3, "scale_rate": 0.1}.items()),
        *((ORIGINAL, *idle) for idle in {"temperature": 0.5, "passes": 3, "recency": 1, "task_negatives": 9}.items()),
        (ORIGINAL, "listed_negative_share", 0.5),
        *(({}, *idle) for idle in {"dropout": 0.2, "task_loss": "bpr", "features": "Paper-Word", "passes": 3}.items()),
    ],
)
def test_a_setting_without_effect_is_refused(bibliography, job, name, value):
    with pytest.raises(PathembError, match=f"{name} has no effect on this job: it applies only"):
        pathemb.train(bibliography, **job, **{name: value})


def test_a_time_without_a_task_is_refused(cli):
    assert cli("train", "demo://100", "--time", "Paper.year").fails_with("--time has no effect")


@pytest.mark.parametrize("job", [{}, TASK, ORIGINAL])
def test_all_the_settings_of_a_model_can_be_given_again(cli, job):
    model = pathemb.train("demo://100", text="Paper.title", dim=8, **job)
    Path("job.toml").write_text(to_toml(model.describe()["settings"]))
    assert cli("train", "demo://100", "--text", "Paper.title", "--settings", "job.toml", "-o", "m").status == 0
    assert pathemb.Model.load("m").fingerprint == model.fingerprint


@pytest.mark.parametrize("secret", ["SECRET", "SEC//R@ET", "SEC'R ET"])
@pytest.mark.parametrize(
    "arguments",
    [
        ["rank", "neo4j://u:{}@host"],
        ["train", "demo://50", "-o", "neo4j://u:{}@host"],
        ["train", "demo://50", "--settings", "bolt+s://u:{}@host"],
        ["train", "demo://50", "--predict", "neo4j://u:{}@host"],
        ["train", "demo://50", "--dim", "neo4j://u:{}@host"],
        ["inspect", "neo4j://127.0.0.1:1", "--option", "auth=u:{}"],
        ["inspect", "demo://50", "password={}"],
    ],
)
def test_a_password_is_never_printed(cli, arguments, secret):
    outcome = cli(*(argument.format(secret) for argument in arguments))
    assert outcome.fails_with()
    assert "SEC" not in outcome.err


def test_a_password_is_not_in_a_python_error():
    with pytest.raises(PathembError) as raised:
        pathemb.Model.load("neo4j://u:SECRET@host")
    assert "SECRET" not in str(raised.value)


def test_redirected_output_is_utf_8_whatever_the_locale():
    pathemb.train([("Łukasz", "Bo"), ("Bo", "Cy")], dim=4).save("m")
    command = [sys.executable, "-m", "pathemb", "similar", "m", "Bo"]
    done = subprocess.run(command, env={"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert "Łukasz" in done.stdout.decode()


def test_evaluate_with_two_models_gets_one_message(cli, model):
    model.save("a.pathemb")
    model.save("b.pathemb")
    assert cli("evaluate", "a.pathemb", "b.pathemb", "demo://").fails_with("--against")


@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/slurm/job/step", "slurm/job/memory.max"), ("4:memory:/slurm/job", "memory/slurm/memory.limit_in_bytes")],
)
def test_a_limit_on_a_nested_control_group_is_respected(tmp_path, monkeypatch, membership, file):
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIPS", tmp_path / "memberships")
    machine.MEMBERSHIPS.write_text(f"{membership}\n")
    Path(file).parent.mkdir(parents=True)
    Path(file).write_text("1000000")
    assert machine.free_memory() < 1_000_000
