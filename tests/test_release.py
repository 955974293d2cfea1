"""What release 0.1.0 offered and saved still holds. Its files are in `release_1`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from release_1 import cases, surface

from evoknn import load, save

FOLDER = Path(__file__).parent / "release_1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
SURFACE = json.loads((FOLDER / "surface.json").read_text())
PUBLISHED = ["gp", "ga", "paper"]
MODELS = sorted(FOLDER.glob("models/*.json"))


@pytest.mark.parametrize("path", SURFACE["names"])
def test_a_released_name_takes_the_arguments_that_it_took(path):
    found, released = surface.find(path), SURFACE["names"][path]
    if released is None:
        return
    now = surface.signature(found)
    if path.endswith(".fit"):  # the one break: the weights now come third, as in scikit-learn
        released = [[n, "KEYWORD_ONLY" if n == "groups" else kind, o] for n, kind, o in released]
    by_position = [entry for entry in released if entry[1] != "KEYWORD_ONLY"]
    kept = [entry[:2] for entry in now if entry[1] != "KEYWORD_ONLY"][: len(by_position)]
    assert kept == [entry[:2] for entry in by_position]
    assert {name for name, _, _ in released} <= {name for name, _, _ in now}
    required = [{name for name, _, optional in s if not optional} for s in (now, released)]
    assert required[0] <= required[1]


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_a_released_command_takes_the_flags_that_it_took(command):
    now = surface.flags(command)
    for flag, choices in SURFACE["flags"][command].items():
        assert set(choices) <= set(now[flag])


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_a_released_model_opens_whole_and_can_be_saved_again(path, tmp_path):
    name = path.stem.replace("_", " ")
    save(load(path), tmp_path / "again.json")
    for model in load(path), load(tmp_path / "again.json"):
        assert repr(model.formulas_) == EXPECTED[name]["formulas"]
        assert cases.answers(name, model) == pytest.approx(np.array(EXPECTED[name]["answers"]))
        assert [a for a in EXPECTED[name]["attributes"] if not hasattr(model, a)] == []


@pytest.mark.parametrize("name", cases.CASES)
def test_a_released_checkpoint_gives_its_formulas_and_goes_on(name, tmp_path, caplog):
    folder, expected = shutil.copytree(FOLDER / "checkpoints", tmp_path / "saved"), EXPECTED[name]
    finished = cases.fit(name, generations=cases.SAVED_AT, checkpoint=folder)
    assert "Resuming" in caplog.text
    assert repr(finished.formulas_) == expected["formulas"]
    if name != "regions":
        assert finished.history_.select("max") == expected["best_scores"]
    for _ in range(2):  # the second time, from a file that this release has written
        longer = cases.fit(name, generations=cases.RESUMED_TO, checkpoint=folder)
        for part in longer.estimators_.values() if name == "regions" else [longer]:
            assert max(part.history_.select("gen")) == cases.RESUMED_TO
        if name != "regions":
            kept = [line["max"] for line in longer.history_ if line["gen"] <= cases.SAVED_AT]
            assert kept == expected["best_scores"]
        if name in PUBLISHED:  # the others carry on under today's search
            assert repr(longer.formulas_) == expected["resumed_formulas"]
    assert "score differently" not in caplog.text
    assert len(list(folder.iterdir())) == len(list((FOLDER / "checkpoints").iterdir()))


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_published_recipes_give_the_same_formulas_for_the_same_seed(name):
    model = cases.fit(name, generations=cases.RESUMED_TO)
    assert repr(model.formulas_) == EXPECTED[name]["resumed_formulas"]
