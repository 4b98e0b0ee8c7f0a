import pytest

import shapmill
from shapmill.simulators.caller import SimulationFailedError
from shapmill.simulators.command import study_files, workspace
from shapmill.simulators.command.leases import Leases
from support.commands import contents, loaded, shell_study, write_files
from support.studies import values, wait_until

ZEROS = {"a": 0, "b": 0}


def test_runs_with_fixed_names_neither_collide_nor_write_through(folder, tmp_path, scratch):
    write_files(folder, {"work.txt": "9", "out/x": "9", "log": "old\n", "data/four": "4"})
    script = """
        set -e
        echo $2 > work.txt; echo $3 > out/x; echo new >> log; mkdir made; sleep 0.2
        test $(wc -l < log) = 2
        a=$(cat work.txt) b=$(cat out/x)
        echo $((a + 2 * b + $(cat data/four) * a * b)) > "$1"
        rm -r data
    """
    study = shell_study(folder, after=script)
    before = contents(folder)
    assert values(study.run(tmp_path / "s.zarr", workers=2)) == [3, 4]
    assert contents(folder) == before
    wait_until(lambda: not list(scratch.glob("shapmill-run-*")))


def test_each_run_starts_from_the_same_files(folder):
    write_files(folder, {"n": "1", "kind/n": "2", "gone": "4"})
    script = """
        set -e
        test ! -e new; echo $(($(cat n) + $(cat kind/n) + $(cat gone))) > "$1"
        printf 5 > n; rm -r kind gone; touch kind; mkdir -p gone new/deep; chmod a-w new
    """
    call = loaded(write_files(folder, {"run.sh": script}))
    assert [call(ZEROS) for _ in range(3)] == [7, 7, 7]


def test_a_stale_output_is_never_a_result(folder):
    write_files(folder, {"out/r.csv": "99", "run.sh": '[ "$2" = 0 ] || echo 1 > out/r.csv'})
    call = loaded(folder, outputs="out/r.csv")
    for _ in range(2):
        with pytest.raises(SimulationFailedError, match=r"without writing out/r\.csv"):
            call(ZEROS)
        assert call({"a": 1}) == 1


def test_links_and_neighbours_are_found_but_stores_are_not(folder, tmp_path):
    write_files(tmp_path, {"data/n": "1", "elsewhere/n": "2"})
    (folder / "linked").symlink_to(tmp_path / "elsewhere")
    (folder / "loop").symlink_to(folder)
    (folder / "broken").symlink_to("nowhere")
    write_files(folder, {"inputs.zarr/zarr.json": "4"})
    shell_study(folder).run(folder / "results", workers=0)
    script = """
        set -e; test ! -e results
        echo $(($(cat ../data/n) + $(cat linked/n) + $(cat inputs.zarr/zarr.json))) > "$1"
        echo 9 > linked/n
    """
    assert loaded(write_files(folder, {"run.sh": script}))(ZEROS) == 7
    assert (tmp_path / "elsewhere/n").read_text() == "2"


@pytest.mark.parametrize("has_leases", [True, False])
def test_large_files_are_shared_until_a_run_writes_to_one(folder, monkeypatch, has_leases):
    script = """
        test -L input; printf 'input_copied,%s\\n' $? > "$1"
        test -L locked; printf 'locked_copied,%s\\n' $? >> "$1"
        echo more >> leftover; printf 'size,%s\\n' $(wc -c < leftover) >> "$1"
    """
    write_files(
        folder, dict.fromkeys(["input", "locked", "leftover"], "x" * 2000) | {"run.sh": script}
    )
    (folder / "locked").chmod(0o444)
    monkeypatch.setattr(workspace, "ALWAYS_COPIED_BYTES", 1000)
    if not has_leases:
        monkeypatch.setattr(Leases, "take", lambda *_: False)
    elif (probe := Leases()).take("input", folder / "input"):
        probe.release_all()
    else:
        pytest.skip("this file system has no leases")
    before, call = contents(folder), loaded(folder)
    for _ in range(2):
        assert call(ZEROS) == {"input_copied": not has_leases, "locked_copied": 0, "size": 2005}
    assert contents(folder) == before


def test_too_many_files_are_refused_unless_read_only(folder, monkeypatch):
    write_files(folder, {f"data/{i}": "3" for i in range(9)} | {"run.sh": 'cp data/8 "$1"'})
    monkeypatch.setattr(study_files, "MOST_FILES", 5)
    with pytest.raises(shapmill.InputError, match="more than 5 files"):
        loaded(folder)
    (folder / "data").chmod(0o555)
    assert loaded(folder)(ZEROS) == 3


def test_too_much_to_copy_is_refused(folder, monkeypatch):
    monkeypatch.setattr(workspace, "MOST_COPIED_BYTES", 1000)
    with pytest.raises(shapmill.InputError, match=r"largest file is .*panel\.dta"):
        loaded(write_files(folder, {"panel.dta": "x" * 2000, "run.sh": ""}))


def test_a_template_in_a_read_only_folder_keeps_its_neighbours(folder):
    write_files(folder, {"in/a": "{a}", "in/b": "2", "run.sh": 'cat in/a in/b > "$1"'})
    (folder / "in").chmod(0o555)
    assert loaded(folder, template="in/a")({"a": 1}) == 12
    assert (folder / "in/a").read_text() == "{a}"


def test_a_build_runs_once_and_outside_the_folder(folder, tmp_path):
    build = f"""
        echo once >> {tmp_path}/builds; mkdir bin
        printf '#!/bin/sh\\necho 5 > "$1"; rm -r bin' > bin/model; chmod +x bin/model
    """
    write_files(folder, {"build.sh": build})
    call = loaded(folder, ["bin/model", "{outputs}"], build=["sh", "build.sh"])
    assert [call({}), call({})] == [5, 5]
    assert (tmp_path / "builds").read_text() == "once\n"
    assert list(contents(folder)) == ["build.sh"]
    with pytest.raises(shapmill.InputError, match="status 2:\nsyntax error"):
        loaded(folder, build=["sh", "-c", "echo syntax error; exit 2"])
