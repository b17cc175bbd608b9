"""Batches form only from what arrives while the device is busy, so that a lone picture never waits."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future

import numpy as np

from inference.gate import Outputs


class Batcher:
    def __init__(self, run: Callable[[np.ndarray], Outputs], sizes: Sequence[int]) -> None:
        """`run` sees only batches of these ascending sizes, since XLA compiles anew for each."""
        self._run, self.sizes = run, sizes
        self._waiting: deque[tuple[np.ndarray, Future[Outputs]]] = deque()
        self._device = threading.Lock()

    def __call__(self, pictures: np.ndarray) -> Outputs:
        futures: list[Future[Outputs]] = [Future() for _ in pictures]
        self._waiting.extend(zip(pictures, futures, strict=True))
        while not futures[-1].done():
            with self._device:
                if not futures[-1].done():
                    self._run_those_waiting()
        results = [future.result() for future in futures]
        return {name: np.stack([result[name] for result in results]) for name in results[0]}

    def _run_those_waiting(self) -> None:
        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), self.sizes[-1]))]
        size = next(size for size in self.sizes if size >= len(taken))
        try:
            outputs = self._run(np.stack([taken[index % len(taken)][0] for index in range(size)]))
        except BaseException as error:
            for _, future in taken:
                future.set_exception(error)
        else:
            for index, (_, future) in enumerate(taken):
                future.set_result({name: batch[index] for name, batch in outputs.items()})
