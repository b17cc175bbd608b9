"""Run a converted network on the CPU."""

import os
import threading
from pathlib import Path

import numpy as np
import openvino


def precisions() -> list[str]:
    """What this CPU computes natively, fastest first."""
    capabilities = openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return ["bf16", "f32"] if "BF16" in capabilities else ["f32"]


class OpenVinoRuntime:
    name = "openvino"

    def __init__(self, network: "Path | openvino.Model", precision: str = "f32", many_callers: bool = False) -> None:
        """All cores work on one picture, or with `many_callers` each core on another thread's."""
        self.precision, floats = precision, "f32" if precision == "int8" else precision
        settings: dict[str, object] = {"INFERENCE_PRECISION_HINT": floats, "ENABLE_CPU_PINNING": not many_callers}
        settings |= {"NUM_STREAMS": os.cpu_count()} if many_callers else {"PERFORMANCE_HINT": "LATENCY"}
        self._network = openvino.Core().compile_model(network, "CPU", settings)
        # An output also inherits the names of the nodes that compiling removed.
        self._outputs = {name: port for port in self._network.outputs for name in port.names if name.isidentifier()}
        self._own = threading.local()

    def __call__(self, pictures: np.ndarray) -> dict[str, np.ndarray]:
        if not hasattr(self._own, "request"):
            self._own.request = self._network.create_infer_request()
        # The graph is fixed at one picture: on a CPU a batch is no faster.
        results = [self._own.request.infer(picture[None, ..., None]) for picture in pictures]
        return {name: np.concatenate([result[port] for result in results]) for name, port in self._outputs.items()}
