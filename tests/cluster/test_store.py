"""The store keeps the same promises on a disk and on S3."""

import json
import pickle
import threading
import time
from dataclasses import replace

import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from stratsim.errors import InputError, RunError
from stratsim.results import store_claim
from stratsim.results.store import RunWriter, StoredRun
from stratsim.results.store_folder import Folder

ROWS = pa.table({"agent": [0, 1, 2], "cost": [0.0, 0.5, 2.0]})
RULE = ("outcomes", ("rule", "a"))


@pytest.fixture(params=["disk", "s3"])
def out(request, tmp_path, monkeypatch):
    monkeypatch.setattr(store_claim, "LEASE_SECONDS", 10)
    return (
        str(tmp_path / "run") if request.param == "disk" else request.getfixturevalue("bucket")(tmp_path.name)
    )


def write_run(out, subfolder=RULE):
    with RunWriter.create(out, {"name": "test"}) as writer:
        part = pickle.loads(pickle.dumps(writer.parts)).write(subfolder, 0, ROWS)
        writer.write_table("summary", ROWS)
        writer.finish([part], agents=3)
    return writer.location, part


def test_a_run_comes_back_and_leaves_only_its_own_files(out):
    _, part = write_run(out)
    stored = StoredRun.open(out)
    assert stored.manifest["agents"] == 3
    assert stored.table("summary") == stored.dataset(RULE).to_table() == ROWS
    assert stored.read(part.name, ["cost", "absent"]) == ROWS.select(["cost"])
    assert set(stored.folder.sizes()) == {"manifest.json", "summary.arrow", part.name}


@pytest.mark.parametrize("name", ["../../up", "a/b=c", "100%25 sure?", "007", "règle *", "規則" * 30])
def test_any_name_stays_one_folder_and_comes_back_as_text(tmp_path, name):
    write_run(tmp_path / "run", ("outcomes", ("rule", name)))
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    assert StoredRun.open(tmp_path / "run").dataset(["outcomes"]).to_table()["rule"][0].as_py() == name
    plain = ds.dataset(tmp_path / "run/outcomes", format="ipc", partitioning="hive")
    assert plain.count_rows() == 3


def test_a_run_is_never_overwritten(out):
    write_run(out)
    before = Folder.at(out).sizes()
    with pytest.raises(InputError, match="never overwritten"):
        write_run(out)
    assert Folder.at(out).sizes() == before


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(InputError, match=r"thesis\.tex"):
        write_run(tmp_path)
    with pytest.raises(InputError, match="cannot use"):
        write_run(tmp_path / "thesis.tex" / "run")
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_runs_without_a_folder_each_get_a_new_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len({write_run(None)[0] for _ in range(3)}) == len(list((tmp_path / "runs").iterdir())) == 3


def test_of_writers_that_start_together_at_most_one_gets_the_folder(out):
    start, winners, refused = threading.Barrier(4), [], []

    def compete():
        start.wait()
        try:
            winners.append(RunWriter.create(out, {}))
        except InputError as error:
            refused.append(error)

    threads = [threading.Thread(target=compete) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for winner in winners:
        winner.close()
    assert len(winners) <= 1
    assert len(winners) + len(refused) == 4


def test_an_unfinished_run_does_not_open_and_is_not_taken_from_its_writer(out):
    with RunWriter.create(out, {}) as writer:
        writer.write_table("summary", ROWS)
        with pytest.raises(InputError, match="another run is writing"):
            RunWriter.reopen(out)
    with pytest.raises(InputError, match="unfinished"):
        StoredRun.open(out)


def test_a_worker_that_cannot_see_the_folder_sends_its_rows_back(out, tmp_path):
    with RunWriter.create(out, {}) as writer:
        part = replace(writer.parts, folder=Folder.at(tmp_path / "elsewhere")).write(RULE, 0, ROWS)
        writer.finish([part])
    assert StoredRun.open(out).dataset(RULE).to_table() == ROWS
    assert not (tmp_path / "elsewhere").exists()


def test_a_worker_of_an_earlier_attempt_writes_nothing(out):
    with RunWriter.create(out, {}) as first:
        pass
    with RunWriter.reopen(out):
        assert not first.folder.has(first.parts.write(RULE, 0, ROWS).name)


def test_the_claim_of_a_killed_writer_lapses(out):
    with RunWriter.create(out, {}) as killed:
        pass
    killed.folder.write_json(killed.parts.marker, {"renewed": time.time() - 9.5})
    with RunWriter.reopen(out):
        assert not killed.folder.has(killed.parts.marker)


def test_a_name_too_long_for_a_folder_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="shorten it"):
        write_run(tmp_path, ("outcomes", ("rule", "x" * 300)))


def test_a_run_that_lost_a_file_does_not_finish(out):
    with RunWriter.create(out, {}) as writer:
        part = writer.parts.write(RULE, 0, ROWS)
        writer.folder.remove(part.name)
        with pytest.raises(RunError, match=f"{part.name} is missing"):
            writer.finish([part])


@pytest.mark.parametrize("fault", ["is missing", "has 9 bytes"])
def test_a_damaged_file_is_named_and_the_rest_still_read(out, fault):
    _, part = write_run(out)
    folder = Folder.at(out)
    folder.remove(part.name) if fault == "is missing" else folder.write_bytes(part.name, b"truncated")
    with pytest.warns(UserWarning, match=f"{part.name} {fault}"):
        stored = StoredRun.open(out)
    with pytest.raises(RunError, match=f"{part.name} {fault}"):
        stored.dataset(["outcomes"])
    assert stored.table("summary") == ROWS


@pytest.mark.parametrize("text", ["", "[]", '{"format": 2, "state": "finished"}'])
def test_a_foreign_manifest_is_named(tmp_path, text):
    (tmp_path / "manifest.json").write_text(text)
    with pytest.raises(InputError, match=r"manifest\.json"):
        StoredRun.open(tmp_path)


def test_the_manifest_is_strict_json(tmp_path):
    RunWriter.create(tmp_path, {"max": float("inf")}).finish()
    assert json.loads((tmp_path / "manifest.json").read_text())["max"] == "Infinity"


def test_a_password_in_an_address_is_refused_without_being_repeated():
    with pytest.raises(InputError, match="AWS_SECRET_ACCESS_KEY") as refusal:
        Folder.at("s3://me:hunter2@runs/a?region=us-east-1&endpoint_override=127.0.0.1:1")
    assert "hunter2" not in str(refusal.value)
