"""The served ensemble against TensorFlow's graph and XLA on the same networks, turn and turn about.

uv run python -m benchmarks.ensemble
"""

import statistics
import time

import numpy as np
import tensorflow as tf

from inference.bundle import Bundle
from inference.ensemble import Ensemble
from inference.networks.assembly import load_network
from inference.phantom import phantom

ROUNDS, RUNS = 5, 8


def main() -> None:
    bundle = Bundle.open()
    served, network = Ensemble.load(bundle, "openvino"), load_network(bundle)
    pictures = phantom(bundle.description.preprocessing.size)[None]

    def on_tensorflow(xla: bool):
        run = tf.function(lambda batch: network(batch, training=False), jit_compile=xla)
        return lambda batch: {name: np.asarray(output) for name, output in run(batch[..., None]).items()}

    ways = {served.runs_on: served.runtime, "graph": on_tensorflow(False), "XLA": on_tensorflow(True)}
    times: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(ROUNDS):
        for name, way in ways.items():
            way(pictures)
            for _ in range(RUNS):
                began = time.perf_counter()
                way(pictures)
                times[name].append(1000 * (time.perf_counter() - began))
    ours, *theirs = medians = [statistics.median(taken) for taken in times.values()]
    for name, median in zip(ways, medians, strict=True):
        print(f"{name:14} {median:6.1f} ms")
    print(f"{min(theirs) / ours:.2f} times TensorFlow's best")


if __name__ == "__main__":
    main()
