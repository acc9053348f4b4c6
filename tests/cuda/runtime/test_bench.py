"""The GPU benchmark script, rehearsed."""

import json
import subprocess
import sys

import pytest

from bench import gpu
from bench.gpu_stages.__main__ import main as run_stage

pytestmark = pytest.mark.cuda_offline


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("stage", gpu.STAGES)
def test_a_stage_passes_its_rehearsal(stage, tmp_path):
    run_stage(gpu.STAGES[stage], stage, tmp_path / "log", "True")
    _, *steps = map(json.loads, (tmp_path / "log").read_text().splitlines())
    assert steps and [step for step in steps if "error" in step] == []


def test_a_rehearsal_writes_no_results():
    before = gpu.RESULTS.exists() and gpu.RESULTS.read_bytes()
    command = [sys.executable, gpu.__file__, "--rehearse", "smoke"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.endswith("\nsmoke: passed\n"), done.stderr
    assert (gpu.RESULTS.exists() and gpu.RESULTS.read_bytes()) == before


def test_a_stage_that_runs_out_of_time_stops_no_other(monkeypatch, capsys):
    monkeypatch.setattr(gpu, "SECONDS", 0.01)
    monkeypatch.setattr(sys, "argv", ["gpu.py", "--rehearse", "smoke", "self_checks"])
    assert gpu.main() == 1
    assert capsys.readouterr().out == "smoke: FAILED\nself_checks: FAILED\n"


def test_results_gather_only_for_one_commit_and_card(tmp_path):
    path = tmp_path / "results" / "gpu.json"
    for card, stage in ("A100", "smoke"), ("H100", "self_checks"), ("H100", "sweep"):
        gpu.save(path, {"card": card}, stage, {"passed": True})
    assert list(json.loads(path.read_text())["stages"]) == ["self_checks", "sweep"]
