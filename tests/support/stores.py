"""Stores as files, and studies that fill them."""

import shapmill as sm


def run(study, **options):
    options = {"store": study.with_suffix(".zarr"), "workers": 0} | options
    return sm.Study.from_file(study).run(**options)


def files_of(folder):
    """Each file's content, by its path from the folder."""
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in found}


def state_of(folder):
    """What a tool that syncs by content, or by date, would take for the folder's state."""
    return {name: (c, (folder / name).stat().st_mtime_ns) for name, c in files_of(folder).items()}


def assemble(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def use_small_files(monkeypatch, rows):
    """So that a small study has several files to an array, and several chunks to a file."""
    sizes = {"_MOST_FILE_ROWS": rows, "_FILE_RECORDS": 2, "_MOST_FILE_NAMES": 4}
    for name, size in (
        sizes | {"_LEAST_CHUNK_VALUES": 1, "least_block_width": lambda _: 2}
    ).items():
        monkeypatch.setattr(f"shapmill.store.schema.{name}", size)
