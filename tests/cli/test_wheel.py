import os
import subprocess
import sys
import zipfile
from pathlib import Path

from support.studies import shapmill


def test_a_wheel_works_away_from_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=Path(__file__).parents[2], check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site-packages")
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site-packages")}}
    where = [sys.executable, "-c", "import shapmill; print(shapmill.__file__)"]
    assert str(tmp_path) in subprocess.check_output(where, text=True, **options)

    shapmill("init", "misallocation", "x", **options)
    assert "gamma" in shapmill("run", "x/study.toml", "--format", "html", **options).stdout
