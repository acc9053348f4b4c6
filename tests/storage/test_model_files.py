"""covey's model file: old ones open, bad ones are named, and a save is all or nothing."""

import dataclasses
import errno
import json
import os
import re
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covey
from covey.ops.arrays import gpu_name
from covey.storage.schema import ATTRIBUTES, RECORDS
from tests.contract.cases import assert_same_bits, each, fit, make, rows
from tests.models.make import FOLDER, record

X = rows()[0]


@pytest.fixture
def path(tmp_path):
    covey.save(covey.KMeans(3, random_state=0).fit(X), tmp_path / "model")
    return tmp_path / "model"


def rewrite_header(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["model.json"] = change(members["model.json"].decode())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@each()
def test_a_version_1_file_opens(kind):
    stored = json.loads((FOLDER / "v1" / f"{kind.__name__}.json").read_text())
    model = covey.load(FOLDER / "v1" / f"{kind.__name__}.covey")
    found = record(model, stored["rows"])
    assert type(model) is kind
    for part in ("parameters", "attributes"):
        assert {name: found[part][name] for name in stored[part]} == stored[part]
    for name, result in stored["results"].items():
        assert_allclose(found["results"][name], result, rtol=1e-9, atol=1e-300)


@each()
def test_every_private_attribute_has_a_name_in_the_format(kind):
    private = {name for name in vars(fit(make(kind), X)) if name.startswith("_")}
    assert private <= set(ATTRIBUTES.values())


@pytest.mark.parametrize("name", RECORDS)
def test_every_field_has_a_name_in_the_format(name):
    kind, names = RECORDS[name]
    if dataclasses.is_dataclass(kind):
        fields = [field.name for field in dataclasses.fields(kind)]
    else:
        fields = getattr(kind, "_fields", None) or kind.__members__
    assert sorted(names.values()) == sorted(fields)


def test_renamed_internals_keep_their_version_1_names(tmp_path):
    model = covey.HDBSCAN(metric="precomputed").fit(covey.pairwise_distances(X))
    covey.save(model, tmp_path / "model")
    text = zipfile.ZipFile(tmp_path / "model").read("model.json").decode()
    assert all(f'"{name}"' in text for name in ("_model", "Model", "GIVEN"))
    assert_array_equal(
        covey.load(tmp_path / "model").predict(covey.pairwise_distances(X)), model.labels_
    )


@pytest.mark.parametrize("name", ["model", "model.npz", "a model.tar.gz"])
def test_the_file_is_at_exactly_the_path(tmp_path, name):
    covey.save(covey.DBSCAN(), str(tmp_path / name))
    assert os.listdir(tmp_path) == [name]


def test_names_metrics_generators_and_inner_models_are_kept(tmp_path):
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    for model in [
        covey.DBSCAN(0.9, metric="mahalanobis"),
        covey.KMeans(None, init=covey.Canopy(t2=4.0), random_state=np.random.default_rng(0)),
        covey.KMedoids(3, metric="minkowski", metric_params={"p": np.inf}),
        covey.GaussianMixture(3, random_state=np.random.RandomState(0)),
        covey.LVQ(random_state=0),
    ]:
        covey.save(model.fit(frame, ["x", "y", "z"] * 20), tmp_path / "model")
        copy = covey.load(tmp_path / "model")
        assert_same_bits(copy, model)
        assert_array_equal(copy.predict(frame + 0.3), model.predict(frame + 0.3))
        assert_same_bits(copy.fit(X, [0, 1] * 30), model.fit(X, [0, 1] * 30))


def test_a_truncated_file_is_named(path):
    whole = path.read_bytes()
    for size in range(0, len(whole), 97):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="is not a covey model, or is damaged"):
            covey.load(path)


def flips(whole):
    """`whole` with one bit flipped, for each bit of the headers and of the zip's directory."""
    places = [*range(whole.index(b"{")), *range(whole.index(b"PK\x01\x02"), len(whole))]
    for found in re.finditer(b"\x93NUMPY", whole):
        places += range(
            whole.rindex(b"PK\x03\x04", 0, found.start()), whole.index(b"}", found.end())
        )
    for place in places:
        for bit in range(8):
            yield whole[:place] + bytes([whole[place] ^ 1 << bit]) + whole[place + 1 :]


def test_a_flipped_bit_is_noticed_or_changes_nothing(path):
    # The arrays are larger than zipfile's buffer, or the first read would check them whole.
    wide = np.random.default_rng(0).normal(size=(1500, 8))
    with covey.config_context(backend="portable"):
        model = covey.KMeans(100, init=wide[:100], max_iter=1).fit(wide)
    covey.save(model, path)
    model = covey.load(path)
    for damaged in flips(path.read_bytes()):
        path.write_bytes(damaged)
        with suppress(ValueError):
            assert_same_bits(covey.load(path), model)


def test_a_damaged_shape_is_not_allocated(path):
    covey.save(covey.KMeans(init=np.zeros((1000, 3))), path)
    path.write_bytes(
        path.read_bytes().replace(b"(1000, 3), }" + b" " * 12, b"(1" + b"0" * 15 + b", 3), }")
    )
    with pytest.raises(ValueError, match="checksum"):
        covey.load(path)


def test_a_changed_byte_is_noticed(path):
    centers = covey.load(path).cluster_centers_
    path.write_bytes(path.read_bytes().replace(centers.tobytes(), (centers + 1).tobytes()))
    with pytest.raises(ValueError, match="damaged"):
        covey.load(path)


@pytest.mark.parametrize(
    "write",
    [
        lambda file: np.savez(file, X=X),
        lambda file: np.save(file, X),
        lambda file: pd.to_pickle(covey.KMeans(), file),
    ],
    ids=["npz", "npy", "pickle"],
)
def test_a_foreign_file_is_named(path, write):
    with path.open("wb") as file:
        write(file)
    with pytest.raises(ValueError, match="is not a covey model"):
        covey.load(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"covey model"', '"another model"', "its format is 'another model'"),
        ('"KMeans"', '"Pipeline"', "is not a covey model"),
        ('"version": 1', '"version": 2', r"format version 2.*up to version 1: upgrade"),
    ],
)
def test_a_header_that_is_not_ours_is_named(path, old, new, message):
    rewrite_header(path, lambda text: text.replace(old, new))
    with pytest.raises(ValueError, match=message):
        covey.load(path)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = path.read_bytes()
    with pytest.raises(TypeError, match=r"KMeans\.init is a function"):
        covey.save(covey.KMeans(init=lambda X, k, random_state: X[:k]), path)
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match=r"No space left.*model"):
        covey.save(covey.DBSCAN().fit(X), path)
    assert path.read_bytes() == before and os.listdir(path.parent) == ["model"]


def test_a_missing_folder_or_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere.+model"):
        covey.save(covey.DBSCAN(), tmp_path / "nowhere" / "model")
    with pytest.raises(FileNotFoundError, match="nothing"):
        covey.load(tmp_path / "nothing")


@pytest.mark.skipif(bool(gpu_name()), reason="there is a GPU")
def test_a_model_that_was_on_a_gpu_predicts_without_one(path):
    rewrite_header(path, lambda text: text.replace('"device": null', '"device": "cuda"'))
    model = covey.load(path)
    assert_array_equal(model.predict(X), model.labels_)
    with pytest.raises(RuntimeError, match="'cuda12' or 'cuda13' extra"):
        covey.load(path, device="cuda")
