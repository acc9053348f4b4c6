"""The GPU benchmark script, rehearsed."""

import json
import subprocess
import sys

import pytest

from bench import gpu

pytestmark = pytest.mark.cuda_offline


def test_a_rehearsal_passes_every_stage_and_writes_no_results():
    before = gpu.RESULTS.exists() and gpu.RESULTS.read_bytes()
    done = subprocess.run(
        [sys.executable, gpu.__file__, "--rehearse"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(f"\n{stage}: passed\n" in done.stdout for stage in gpu.STAGES)
    assert (gpu.RESULTS.exists() and gpu.RESULTS.read_bytes()) == before


def test_a_stage_that_runs_out_of_time_stops_no_other(monkeypatch, capsys):
    monkeypatch.setattr(gpu, "SECONDS", 0.01)
    monkeypatch.setattr(sys, "argv", ["gpu.py", "--rehearse", "smoke", "trials"])
    assert gpu.main() == 1
    assert capsys.readouterr().out == "smoke: FAILED\ntrials: FAILED\n"


def test_results_gather_only_for_one_commit_and_card(tmp_path):
    path = tmp_path / "results" / "gpu.json"
    for card, stage in ("A100", "smoke"), ("H100", "trials"), ("H100", "sweep"):
        gpu.save(path, {"card": card}, stage, {"passed": True})
    assert list(json.loads(path.read_text())["stages"]) == ["trials", "sweep"]
