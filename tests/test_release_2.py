"""What commit 0fc8ac4 saved, in format 2, still holds. Its files are in `release_2`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from release_2 import cases

from evoknn import load, save
from evoknn.cli import main

FOLDER = Path(__file__).parent / "release_2"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", [name for name in cases.CASES if name != "foreign"])
def test_a_model_opens_whole_and_can_be_saved_again(name, tmp_path):
    path, expected = FOLDER / "models" / f"{name}.json", EXPECTED[name]
    save(load(path), tmp_path / "again.json")
    for model in load(path), load(tmp_path / "again.json"):
        assert repr(model.formulas_) == expected["formulas"]
        assert cases.answers(name, model) == pytest.approx(np.array(expected["answers"]))
        assert [each for each in expected["attributes"] if not hasattr(model, each)] == []


@pytest.mark.parametrize("name", [*cases.COMMANDS, "command_spellings"])
def test_the_commands_model_predicts_as_it_did(name, tmp_path):
    rows, out = tmp_path / "new.csv", tmp_path / "out.csv"
    if name in cases.COMMANDS:
        cases.write_file(rows, start=200, rows=12)
    else:
        cases.write_spellings(rows)
    model = FOLDER / "models" / f"{name}.json"
    assert main(["predict", str(model), str(rows), "--proba", "--out", str(out)]) == 0
    found = pd.read_csv(out).iloc[:, 1:].to_numpy()
    assert found == pytest.approx(np.array(EXPECTED[name]["answers"]))


def resumed(name, state, tmp_path, caplog):
    folder = shutil.copytree(FOLDER / state / name, tmp_path / "saved")
    model = cases.fit(cases.make(name, generations=cases.FINISHED_AT, checkpoint=folder), name)
    assert "Resuming" in caplog.text
    return model


@pytest.mark.parametrize("name", cases.SEARCHES)
def test_a_finished_checkpoint_gives_its_formulas(name, tmp_path, caplog):
    model = resumed(name, "finished", tmp_path, caplog)
    assert repr(model.formulas_) == EXPECTED[name]["formulas"]
    if name != "regions":
        assert model.history_.select("max") == EXPECTED[name]["best_scores"]


@pytest.mark.parametrize("name", cases.SEARCHES)
def test_an_interrupted_checkpoint_carries_on(name, tmp_path, caplog):
    model = resumed(name, "interrupted", tmp_path, caplog)
    for part in model.estimators_.values() if name == "regions" else [model]:
        assert max(part.history_.select("gen")) == cases.FINISHED_AT
    if name != "regions":
        before = EXPECTED[name]["scores_when_interrupted"]
        assert model.history_.select("max")[: len(before)] == before


@pytest.mark.parametrize("name", cases.COMMANDS)
def test_the_command_finds_its_checkpoint(name, tmp_path, caplog):
    folder = shutil.copytree(FOLDER / "finished" / name, tmp_path / "saved")
    cases.write_file(table := tmp_path / "table.csv")
    flags = "--generations", "3", "--checkpoint", str(folder), "--out", str(tmp_path / "m.json")
    assert main(["fit", str(table), *cases.COMMANDS[name], *flags]) == 0
    assert "Resuming" in caplog.text
    assert repr(load(tmp_path / "m.json").formulas_) == EXPECTED[name]["formulas"]
