"""Dense and sparse, GPU and CPU, on the devices at hand: python benchmarks/devices.py

Writes one JSON line for each measurement. devices_report.py joins such files from any machines.
"""

import argparse
import json
import platform
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from agchk_table import SETTINGS
from devices_report import print_table
from measure import in_new_process, load_graph, resident_growth, scores, timed

from sparseclust import AGCHK, EGAE, DiffusionClustering
from sparseclust.backends import open_backend
from sparseclust.backends.threads import default_count
from sparseclust.datasets import make_planted_graph
from sparseclust.egae import PAPER_RECIPE
from sparseclust.linalg import heat_filter
from sparseclust.metrics import accuracy, nmi

BACKENDS = {"cpu": "cpu", "cuda": "cupy"}
MAX_DENSE_CPU_NODES = 10_000  # above it, one dense run on a CPU takes most of an hour
SCALE, TOL = 3.3, 1e-5
AGCHK_TOL = 4e-5  # gives the polynomial order that AGCHK uses on all columns
ESTIMATORS = {"AGCHK": AGCHK, "EGAE": EGAE, "DiffusionClustering": DiffusionClustering}


def fitted(task, graph, seed, device="cpu", **parameters):
    settings = {"random_state": seed, "backend": BACKENDS[device], "progress": False}
    model = ESTIMATORS[task](graph.labels.max() + 1, **settings, **parameters)
    return model.fit(graph.features, adjacency=graph.adjacency)


def our_fit(task, name, graph, device, seed, **parameters):
    paper = {"AGCHK": SETTINGS.get(name), "EGAE": PAPER_RECIPE}.get(task, {})
    return lambda: fitted(task, graph, seed, device, **paper | parameters).labels_


def our_filter(_task, _name, graph, device, _seed):
    return partial(heat_filter, *graph[:2], SCALE, tol=TOL, backend=BACKENDS[device])


def torch_agchk(_task, name, graph, device, seed, dense):
    import devices_torch as baselines

    make_heat = baselines.dense_heat if dense else baselines.sparse_heat
    scale, norm = SETTINGS[name]["scale"], SETTINGS[name]["norm"]
    problem = (graph.features, graph.labels.max() + 1, norm, seed, device)
    return lambda: baselines.agchk(make_heat(graph.adjacency, scale, AGCHK_TOL, device), *problem)


def torch_egae(task, _name, graph, device, seed, dense):
    import devices_torch as baselines

    baselines.torch.manual_seed(seed)
    start = fitted(task, graph, seed, **PAPER_RECIPE | {"max_iter": 0})
    model = baselines.DenseEGAE if dense else baselines.SparseEGAE
    problem = (*graph[:2], start.weights_, start.n_clusters)
    return lambda: model(*problem, device=device).fit_predict(random_state=seed)


def torch_filter(_task, _name, graph, device, _seed):
    from devices_torch import sparse_heat, torch

    def run():
        signals = torch.from_numpy(graph.features).to(device)
        return sparse_heat(graph.adjacency, SCALE, TOL, device)(signals).cpu().numpy()

    return run


# Each makes a call that goes from host input to a host result, and so waits for the device.
# The first of a task is the reference for the others' agreement.
CONTENDERS = {
    "AGCHK": {
        "dense PyTorch": partial(torch_agchk, dense=True),
        "sparse PyTorch": partial(torch_agchk, dense=False),
        "sparseclust, all columns": partial(our_fit, n_components=None),
        "sparseclust": our_fit,
    },
    "EGAE": {
        "dense PyTorch": partial(torch_egae, dense=True),
        "sparse PyTorch": partial(torch_egae, dense=False),
        "sparseclust, exact loss": our_fit,
        "sparseclust": partial(our_fit, reconstruction="sampled"),
    },
    "heat_filter": {"sparse PyTorch": torch_filter, "sparseclust": our_filter},
    "DiffusionClustering": {"sparseclust": our_fit},
}


def measure(task, contender, name, device, n_seeds):
    """Run in a new process: one cold call, then a warm one for each seed."""
    warnings.filterwarnings("ignore", "Sparse CSR tensor support")
    is_planted = name.isdigit()
    graph = make_planted_graph(int(name), 20, random_state=0) if is_planted else load_graph(name)
    if (contender, device) == ("dense PyTorch", "cpu") and len(graph.labels) > MAX_DENSE_CPU_NODES:
        return None
    prepare = partial(CONTENDERS[task][contender], task, name, graph, device)
    cold = prepare(0)
    (result, cold_seconds), host_peak = resident_growth(lambda: timed(cold))
    runs = [timed(prepare(seed)) for seed in range(n_seeds)]
    record = {"cold_s": cold_seconds, "warm_s": float(np.median([run[1] for run in runs]))}
    record["peak_mb"] = host_peak if device == "cpu" else device_peak(contender)
    if result.ndim == 1:
        record["scores"] = [scores(graph.labels, labels, [accuracy, nmi]) for labels, _ in runs]
    return record, result


def device_peak(contender):
    """Give the MB that the library's memory pool has grown to; neither gives memory back."""
    if "PyTorch" in contender:
        import torch

        return torch.cuda.max_memory_reserved() / 1e6
    import cupy

    return cupy.get_default_memory_pool().total_bytes() / 1e6


def agreement(reference, result):
    if result.ndim == 1:
        return f"{accuracy(reference, result):.1%} of labels"
    return f"error {np.linalg.norm(result - reference) / np.linalg.norm(reference):.0e}"


def find_hardware():
    hardware = {"cpu": f"{platform.machine()} CPU, {default_count()} threads"}
    try:
        with open_backend("cupy") as backend:
            name = backend.xp.cuda.runtime.getDeviceProperties(0)["name"].decode()
    except (ImportError, RuntimeError) as error:
        print(f"No GPU rows. {error}")
        return hardware
    return {"cuda": name, **hardware}


def compare(task, name, hardware, n_seeds):
    """Yield a record for each contender on each device."""
    reference = None
    for contender in CONTENDERS[task]:
        for device, description in hardware.items():
            if measured := in_new_process(measure, task, contender, name, device, n_seeds):
                record, result = measured
                if reference is not None:
                    record["agreement"] = agreement(reference, result)
                reference = result if reference is None else reference
                names = {"task": task, "graph": name, "contender": contender}
                yield names | {"hardware": description} | record


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default="devices.jsonl", help="appended to")
    parser.add_argument("--tasks", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--graphs", nargs="+", choices=SETTINGS, default=["cora", "pubmed"])
    parser.add_argument("--nodes", type=int, default=1_000_000, help="of the planted graph")
    parser.add_argument("--devices", nargs="+", choices=BACKENDS, default=list(BACKENDS))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    hardware = {key: name for key, name in find_hardware().items() if key in options.devices}
    records = []
    for task in options.tasks:
        for name in options.graphs if task in ("AGCHK", "EGAE") else [str(options.nodes)]:
            for record in compare(task, name, hardware, options.seeds):
                records.append(record)
                with options.output.open("a") as file:
                    print(json.dumps(record), file=file)
    print_table(records)


if __name__ == "__main__":
    main()
