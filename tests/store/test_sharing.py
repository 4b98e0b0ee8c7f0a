"""A store in a replication package: under git, in a zip file, and in other people's tools."""

import gc
import shutil
import subprocess
import zipfile

import numpy as np
import pytest
import tensorstore
import xarray

import shapmill as sm
from support.stores import files_of, run, state_of, use_small_files
from support.studies import calls, interacting_values, shapmill, values, write_study


@pytest.mark.parametrize("options", [{}, {"budget": 20}, {"budget": 61}, {"tolerance": 0.3}])
def test_reading_and_a_run_with_nothing_to_do_change_nothing(tmp_path, options):
    study = write_study(tmp_path / "paper", n=6, body="assert mask != 5")
    store, first = study.with_suffix(".zarr"), run(study, **options)
    before = state_of(store)
    assert run(study, **options).simulations == first.simulations
    sm.report(store).to_frame()
    run(study, store=tmp_path / "new.zarr", reuse=store)
    assert state_of(store) == before


def test_a_clone_with_other_line_ends_reports_runs_and_replays_and_stays_clean(tmp_path):
    def git(*arguments):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", *arguments]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True).stdout

    study = write_study(tmp_path / "paper")
    (tmp_path / "paper/.gitignore").write_text("*.log\n__pycache__\n")
    shapmill("run", study, "--workers", 0)
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Results"]):
        git("-C", "paper", *arguments)
    git("clone", "-c", "core.autocrlf=true", "paper", "clone")
    shutil.rmtree(tmp_path / "paper")

    clone = tmp_path / "clone/study.toml"
    assert "nothing left to run" in shapmill("run", clone, "--workers", 0).stderr
    assert shapmill("replay", clone, "all").stdout == "13\n"
    assert git("-C", "clone", "status", "--short") == b""


def test_a_store_holds_no_absolute_path_and_replays_wherever_it_is_moved(tmp_path):
    body = "json.loads('[' * (mask == 5) + '0'); warnings.warn(f'See {__file__}')"
    study = write_study(tmp_path / "alice", body=body, preamble="import json, warnings")
    shapmill("run", study, "--workers", 1, expect=1)
    store = study.with_suffix(".zarr")
    texts = [*map(str, files_of(store).values()), *xarray.open_zarr(store)["failures"].values]
    for place in (tmp_path, np.__path__[0].rpartition("/lib/")[0], shutil.__file__[:-10]):
        assert not any(str(place) in text for text in texts)

    moved = shutil.move(store, tmp_path / "elsewhere.zarr")
    assert "from the study's folder" in shapmill("replay", moved, "all", expect=2).stderr
    assert shapmill("replay", moved, "all", cwd=study.parent).stdout == "13\n"


def test_a_failed_commands_directory_is_found_beside_the_study_wherever_that_is(tmp_path):
    (folder := tmp_path / "alice").mkdir()
    (folder / "study.toml").write_text(
        """[simulator]
        command = ["sh", "-c", "test {a}{b} != 10 && echo {a} > $0", "{outputs}"]
        [baseline]
        a = 0
        b = 0
        [counterfactual]
        a = 1
        b = 1"""
    )
    run(folder / "study.toml")
    store = folder.rename(tmp_path / "bob") / "study.zarr"
    assert "alice" not in str([files_of(store), xarray.open_zarr(store)["failures"].values])
    (failed,) = sm.report(store).decomposition.failures
    assert failed.failure.message.endswith(f" in {next(tmp_path.glob('bob/shapmill-failed/*'))}")


def test_data_that_stayed_behind_when_the_study_moved_is_no_change(tmp_path):
    (data := tmp_path / "scale.txt").write_text("2")
    study = write_study(tmp_path / "a", returns=f"sum(x) * float(open({str(data)!r}).read())")
    run(study)
    (tmp_path / "deep").mkdir()
    moved = shutil.move(study.parent, tmp_path / "deep/a") / "study.toml"
    assert values(run(moved)) == [2] * 4 and calls(moved.parent).total() <= 16 + 2 + 4
    data.write_text("3")
    with pytest.raises(sm.InputError, match=r"scale\.txt"):
        run(moved)


@pytest.mark.parametrize("top", ["study.zarr", ".", ".."])
def test_a_zip_is_read_in_place(tmp_path, monkeypatch, top):
    study = write_study(tmp_path / "paper")
    expected = run(study).to_dict()
    archive = shutil.make_archive(tmp_path.with_suffix(".p"), "zip", (study.parent / top).resolve())
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    assert sm.report(archive).to_dict() == expected
    gc.collect()
    assert not any(scratch.iterdir())
    assert "16 simulations stored" in shapmill("status", archive).stdout
    with pytest.raises(sm.InputError, match="Unpack it"):
        run(study, store=archive)


def test_a_zip_from_windows_or_macos_and_a_copy_without_its_spares(tmp_path):
    expected, store = run(study := write_study(tmp_path)).to_dict(), tmp_path / "study.zarr"
    with zipfile.ZipFile(tmp_path / "package.zip", "w") as archive:
        for name, content in files_of(store).items():
            archive.writestr("\\".join(["study.zarr", *name.parts]), content)
            archive.writestr(f"__MACOSX/study.zarr/{name.parent}/._{name.name}", b"")
    assert sm.report(tmp_path / "package.zip").to_dict() == expected
    shutil.rmtree(store / "study")
    assert run(study).to_dict()["outputs"] == expected["outputs"]


def test_a_zip_of_several_stores_or_none_or_cut_short_gets_a_clear_error(tmp_path):
    study = write_study(tmp_path / "paper")
    for name in ("one.zarr", "two.zarr"):
        run(study, store=study.with_name(name))
    archive = tmp_path / shutil.make_archive(tmp_path / "package", "zip", study.parent)
    assert values(sm.report(archive / "two.zarr")) == pytest.approx(interacting_values(4))
    zipfile.ZipFile(tmp_path / "empty.zip", "w").close()
    (tmp_path / "cut.zip").write_bytes(archive.read_bytes()[:3000])
    for path, message in {
        archive: r"several stores: one.zarr, two.zarr. Name one, as in .*package.zip/one.zarr",
        archive / "three.zarr": "no shapmill store",
        tmp_path / "empty.zip": "no shapmill store",
        tmp_path / "cut.zip": "cannot be unpacked",
    }.items():
        with pytest.raises(sm.InputError, match=message):
            sm.report(path)


@pytest.mark.parametrize("rows", [4, 2**15])
def test_tensorstore_reads_the_values_and_their_names(tmp_path, monkeypatch, rows):
    use_small_files(monkeypatch, rows)
    returns = '{"σ": mask / 2, "p": [mask + i for i in range(11)]}'  # noqa: RUF001
    run(write_study(tmp_path, returns=returns))

    def read(name):
        where = {"driver": "file", "path": f"{tmp_path}/study.zarr/{name}"}
        return tensorstore.open({"driver": "zarr3", "kvstore": where}).result().read().result()

    names = [row.tobytes().rstrip(b"\0").decode() for row in read("output_utf8")]
    assert names == ["σ", *(f"p[{i}]" for i in range(11))]  # noqa: RUF001
    masks = read("mask")
    assert np.array_equal(read("values"), np.hstack([masks / 2, masks + np.arange(11)]))
    assert sorted(masks[read("status") == 1, 0]) == list(range(16))
