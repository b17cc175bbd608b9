"""Let a bundle be served in int8, if it then scores as it does in float."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from inference.bundle import WEIGHTS, Bundle, Description
from inference.ensemble import Ensemble
from inference.fusion import OPPOSED
from inference.networks.assembly import load_network
from inference.prediction import Prediction
from inference.reading import read_radiograph
from inference.runtimes.on_openvino import OpenVinoRuntime
from inference.runtimes.on_tensorflow import to_openvino
from inference.runtimes.quantization import measure_ranges, quantized
from inference.threads import MANY, in_threads
from training.data.examples import Example
from training.data.manifest import Case
from training.evaluation.metrics import Figures
from training.evaluation.statistics import auc
from training.progress import track

LIMITS = {"auc_change": 0.005, "mean_move": 0.01, "changed": 0.02, "reversed": 0}


def try_int8(folder: Path, for_ranges: Sequence[Case], cases: Sequence[Case]) -> tuple[Description, Figures]:
    """Each figure is that of the finding which int8 suits least, on the `cases`."""
    bundle = Bundle.open(folder)
    description, network = bundle.description, to_openvino(load_network(bundle))
    ranges = measure_ranges(network, (Example(one).prepared(description.preprocessing).picture for one in for_ranges))
    networks = {"f32": network, "int8": quantized(network, ranges)}
    models = [Ensemble(bundle, OpenVinoRuntime(one, precision, callers=MANY)) for precision, one in networks.items()]

    def both(case: Case) -> list[Prediction]:
        return [model.predict_ungated(read_radiograph(case.path).pixels) for model in models]

    predictions = list(in_threads(both, track(cases, "Comparing int8 with float")))
    findings = [_compare(cases, predictions, finding.name) for finding in description.findings]
    figures = {name: max((found[name] for found in findings), key=abs) for name in findings[0]}
    passes = all(figures[name] <= limit for name, limit in LIMITS.items()) and not models[-1].self_test()
    if passes:
        save_file({**load_file(folder / WEIGHTS), **ranges}, folder / WEIGHTS)
    description = description.model_copy(update={"int8": passes})
    description.save(folder)
    return description, figures | {"images": len(cases)}


def _compare(cases: Sequence[Case], predictions: list[list[Prediction]], finding: str) -> dict[str, float]:
    probabilities = np.array([[one.scores[finding].probability for one in pair] for pair in predictions])
    results = [{one.scores[finding].result for one in pair} for pair in predictions]
    labels = np.array([case.label(finding) for case in cases], float)
    known = ~np.isnan(labels) & ({0, 1} <= set(labels))
    aucs = (
        [auc(labels[known] == 1, column[known])(np.ones(known.sum())) for column in probabilities.T]
        if known.any()
        else [0, 0]
    )
    return {
        "auc_change": float(abs(aucs[1] - aucs[0])),
        "mean_move": float(np.abs(np.diff(probabilities)).mean()),
        "mean_shift": float(np.diff(probabilities).mean()),
        "changed": float(np.mean([len(pair) > 1 for pair in results])),
        "reversed": sum(pair == OPPOSED for pair in results),
    }
