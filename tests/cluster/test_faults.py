"""A disturbed run ends with the same files as an undisturbed one."""

import os
import pickle
import shlex
import signal
import subprocess
import sys
import threading
import traceback

import pytest

import stratsim
from stratsim import InputError
from stratsim.cli import main
from stratsim.cluster import pool
from stratsim.cluster.pool import open_pool
from stratsim.study.attempt import attempt
from stratsim.study.budget import Budget
from stratsim.study.settings import expand
from tests.cluster import faults
from tests.cluster.faults import BLOCKS, assert_same, calls, scenario
from tests.cluster.servers import family, is_alive, kill, wait_until


def driver(folder, out, workers, *resume):
    return [sys.executable, faults.__file__, str(folder), str(out), str(workers), *resume]


def hurry_to_ray(monkeypatch):
    monkeypatch.setattr(pool, "START_SECONDS", 0)
    monkeypatch.setattr(pool, "LEAST_UNIT_SECONDS", 0)
    monkeypatch.setattr(pool, "usable_cores", lambda: 2)


@pytest.fixture
def interrupted(tmp_path):
    """A run that Ctrl-C stopped in its sixth block."""
    (tmp_path / "fault").write_text("interrupt")
    with pytest.raises(KeyboardInterrupt):
        stratsim.run(scenario(tmp_path), out=tmp_path / "run", workers=0)
    (tmp_path / "calls").unlink()
    return tmp_path / "run"


def test_resuming_redoes_only_what_is_missing(interrupted, tmp_path, undisturbed):
    first = min((interrupted / "population").iterdir())
    written = first.stat().st_mtime_ns
    with pytest.raises(InputError, match=r"unfinished.*--resume"):
        stratsim.read(interrupted)
    stratsim.run(scenario(tmp_path), out=interrupted, workers=0, resume=True)
    assert BLOCKS - 5 <= len(calls(tmp_path)) < BLOCKS
    assert first.stat().st_mtime_ns == written
    assert_same(interrupted, undisturbed)
    (tmp_path / "calls").unlink()
    stratsim.run(scenario(tmp_path), out=interrupted, workers=0, resume=True)
    assert calls(tmp_path) == []


def test_resuming_writes_a_truncated_file_again(interrupted, tmp_path, undisturbed):
    os.truncate(min((interrupted / "population").iterdir()), 100)
    stratsim.run(scenario(tmp_path), out=interrupted, workers=0, resume=True)
    assert_same(interrupted, undisturbed)


def test_resuming_refuses_whatever_changed_and_names_it(interrupted, tmp_path):
    other_code = scenario(tmp_path)
    other_code["variables"]["W"] = lambda X: X / 4
    for changed, options, name in [
        (scenario(tmp_path, cost={"quadratic": {"Z": 3}}), {}, "cost"),
        (scenario(tmp_path), {"seed": 1}, "seed"),
        (scenario(tmp_path), {"keep": 5}, "--keep"),
        (scenario(tmp_path / "other closure"), {}, "variables"),
        (other_code, {}, "variables"),
    ]:
        with pytest.raises(InputError, match=f"cannot resume .*{name}"):
            stratsim.run(changed, out=interrupted, workers=0, resume=True, **options)


def test_a_journal_cannot_name_code(interrupted, tmp_path):
    (interrupted / "_progress").write_bytes(pickle.dumps(os.getcwd))
    with pytest.raises(InputError, match=r"_progress is damaged.*getcwd"):
        stratsim.run(scenario(tmp_path), out=interrupted, workers=0, resume=True)


def test_resume_without_a_folder_finds_the_stopped_run(tmp_path, monkeypatch, undisturbed):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="no unfinished run"):
        stratsim.run(scenario(tmp_path), workers=0, resume=True)
    (tmp_path / "fault").write_text("interrupt")
    with pytest.raises(KeyboardInterrupt):
        stratsim.run(scenario(tmp_path), workers=0)
    assert_same(stratsim.run(scenario(tmp_path), workers=0, resume=True).location, undisturbed)
    assert len(list((tmp_path / "runs").iterdir())) == 1


def test_a_run_on_s3_resumes(bucket, tmp_path, undisturbed):
    (tmp_path / "fault").write_text("interrupt")
    with pytest.raises(KeyboardInterrupt):
        stratsim.run(scenario(tmp_path), out=bucket("resumed"), workers=0)
    results = stratsim.run(scenario(tmp_path), out=bucket("resumed"), workers=0, resume=True)
    assert len(calls(tmp_path)) < BLOCKS + 6
    assert_same(results.location, undisturbed)
    assert results.outcomes("a").equals(stratsim.read(undisturbed).outcomes("a"))


def test_a_run_that_fails_at_once_leaves_its_folder_free(tmp_path):
    broken = scenario(tmp_path, agents=100)
    broken["variables"]["G"] = "log(X)"
    with pytest.raises(InputError, match="not finite"):
        stratsim.run(broken | {"groups": [], "rules": {"a": {"score": "Z"}}}, out=tmp_path / "run", workers=0)
    assert list((tmp_path / "run").iterdir()) == []


def test_a_failure_after_finishing_leaves_the_run_alone(tmp_path):
    budget = Budget(expand({"hiring": stratsim.load("hiring")}))
    with pytest.raises(OSError), attempt(tmp_path, {"kept": 0}, budget, resume=False) as (writer, _):
        writer.finish()
        raise OSError("while shutting down")
    assert [path.name for path in tmp_path.iterdir()] == ["manifest.json"]


def test_a_run_that_cannot_fit_is_refused_before_it_starts(tmp_path, capsys):
    status = main(["run", "hiring", "--agents", "1e15", "--keep", "all", "--out", str(tmp_path / "run")])
    assert status == 2
    assert "use --keep" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_a_full_disk_stops_the_run_and_it_resumes_once_there_is_room(sealed_off, tmp_path, undisturbed):
    disk = tmp_path / "disk"
    disk.mkdir()
    (tmp_path / "fault").write_text(str(disk / "ballast"))
    script = f"""
        mount -t tmpfs -o size=200m none disk
        {shlex.join(driver(tmp_path, disk / "run", 0))} && exit 9
        rm disk/ballast
        {shlex.join(driver(tmp_path, disk / "run", 0, "resume"))} && cp -r disk/run run
    """
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "No space left on device" in done.stderr
    assert "Traceback" not in done.stderr
    assert_same(tmp_path / "run", undisturbed)


@pytest.mark.ray
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_driver_leaves_no_process_and_resumes(tmp_path, undisturbed, stop):
    out = tmp_path / "run"
    (tmp_path / "fault").write_text("hang")
    process = subprocess.Popen(
        driver(tmp_path, out, 2),
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_until(lambda: len(calls(tmp_path)) >= 6 and (out / "_progress").exists())
        for resume, refusal in [(False, "never overwritten"), (True, "another run is writing")]:
            with pytest.raises(InputError, match=refusal):
                stratsim.run(scenario(tmp_path), out=out, workers=0, resume=resume)
        started = family(process.pid)
        # A terminal sends Ctrl-C to the whole group.
        (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
        process.wait(60)
        wait_until(lambda: not any(map(is_alive, started)), 0 if stop == signal.SIGINT else 30)
    finally:
        kill(process)
        (tmp_path / "fault").unlink()
    (tmp_path / "calls").unlink()
    stratsim.run(scenario(tmp_path), out=out, workers=0, resume=True)
    assert len(calls(tmp_path)) < BLOCKS
    assert_same(out, undisturbed)


@pytest.mark.ray
def test_a_run_moves_to_ray_midway_when_that_pays(tmp_path, undisturbed, monkeypatch):
    hurry_to_ray(monkeypatch)
    assert_same(stratsim.run(scenario(tmp_path), out=tmp_path / "run").location, undisturbed)
    assert calls(tmp_path)[0] == str(os.getppid()) != calls(tmp_path)[BLOCKS - 1]


def test_code_that_cannot_travel_carries_on_in_this_process(tmp_path, monkeypatch, caplog):
    hurry_to_ray(monkeypatch)
    lock = threading.Lock()
    with open_pool(None) as thrifty:
        assert dict(thrifty.map(lambda unit: lock.locked(), range(9))) == dict.fromkeys(range(9), False)
    assert "Carrying on with one core" in caplog.text


def test_a_short_run_never_imports_ray(tmp_path):
    code = "import stratsim, sys; stratsim.run('hiring', agents=1000); sys.exit('ray' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0


@pytest.mark.ray
class TestOnOneRay:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def ray_started():
        with open_pool(2):
            yield

    def test_one_worker_stores_what_none_does(self, tmp_path, undisturbed):
        assert_same(stratsim.run(scenario(tmp_path), out=tmp_path / "run", workers=1).location, undisturbed)

    def test_an_actor_killed_mid_shard_changes_nothing(self, tmp_path, undisturbed):
        (tmp_path / "fault").write_text("kill")
        assert_same(stratsim.run(scenario(tmp_path), out=tmp_path / "run", workers=2).location, undisturbed)
        assert len(calls(tmp_path)) > BLOCKS

    def test_a_sweep_survives_points_that_raise_and_points_that_crash(self, tmp_path):
        def fragile(X, p):
            if p[0] == 3:
                raise ZeroDivisionError("the user's own")
            if p[0] == 70 and os.getpid() != driver_id:
                os._exit(1)
            return X

        driver_id, spec = (
            os.getpid(),
            scenario(tmp_path, agents=50, parameters={"p": 0}, sweep={"p": range(80)}),
        )
        spec["variables"]["W"] = fragile
        spec["rules"]["a"] = {"score": "Z", "threshold": 1}
        local, spread = (stratsim.run(spec, out=tmp_path / str(k), workers=k) for k in (0, 2))
        errors = spread.table("errors").set_index("p")
        assert list(errors.index) == [3, 70]
        assert "in fragile" in errors.traceback[3]
        assert "died" in errors.error[70]
        assert spread.summary.drop(70).equals(local.summary.drop(70))
        assert spread.outcomes("a", p=71).equals(local.outcomes("a", p=71))

    def test_an_error_in_a_users_agent_comes_back_with_its_traceback(self, tmp_path):
        class Confused(stratsim.StrategicAgent):
            def best_response(self, rule):
                return {"Z": 1 / 0}

        with pytest.raises(ZeroDivisionError) as raised:
            stratsim.run(scenario(tmp_path, agents=9), agent_class=Confused, out=tmp_path / "run", workers=1)
        assert 'return {"Z": 1 / 0}' in "".join(traceback.format_exception(raised.value))
