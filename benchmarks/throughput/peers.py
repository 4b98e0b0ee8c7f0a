"""What a researcher would write instead: python peers.py NAME N_GROUPS FOLDER.

Each uses all cores, keeps every result on disk as it arrives, and ends with the values in memory.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from model import field, of_mask


def dask_and_zarr(n_groups, folder):
    import zarr
    from distributed import Client, as_completed

    size = 1 << n_groups
    array = zarr.create_array(folder / "values.zarr", shape=(size,), chunks=(4096,), dtype="f8")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=os.cpu_count(), threads_per_worker=1, **local) as client:
        futures = client.map(of_mask, range(size), n_groups=n_groups)
        masks = {future: mask for mask, future in enumerate(futures)}
        for future, value in as_completed(futures, with_results=True):
            array[masks[future]] = value
    return array[:]


def zarr_fields(n_groups, folder, threads=None):
    """Only the writing, with Zarr's default codecs and a chunk for each field."""
    import zarr

    size, shape = 1 << n_groups, (100, 200, 360)
    array = zarr.create_array(folder, shape=(size, *shape), chunks=(1, *shape), dtype="f8")

    def write(mask):
        array[mask] = field({f"x{i}": mask >> i & 1 for i in range(n_groups)})["field"]
        return of_mask(mask, n_groups)

    with ThreadPoolExecutor(threads or os.cpu_count()) as pool:
        return list(pool.map(write, range(size)))


def zarr_fields_in_turn(n_groups, folder):
    return zarr_fields(n_groups, folder, threads=1)


def joblib_memory(n_groups, folder):
    from joblib import Memory, Parallel, delayed

    cached = Memory(folder, verbose=0).cache(of_mask)
    return Parallel(n_jobs=-1)(delayed(cached)(mask, n_groups) for mask in range(1 << n_groups))


def pipefunc_files(n_groups, folder):
    from pipefunc import PipeFunc, Pipeline

    pipeline = Pipeline([PipeFunc(of_mask, "value", mapspec="mask[i] -> value[i]")])
    inputs = {"mask": list(range(1 << n_groups)), "n_groups": n_groups}
    return pipeline.map(inputs, run_folder=folder, storage="file_array")["value"].output


if __name__ == "__main__":
    name, n_groups, folder = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
    values = np.array(globals()[name](n_groups, folder), dtype=float)
    assert values.mean() == n_groups / 2 + 1 / 4
