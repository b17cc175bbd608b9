import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openvino
import pytest
from openvino import opset13 as ops

from inference.bundle import Bundle
from inference.ensemble import Ensemble
from inference.runtimes.batching import Batcher
from inference.runtimes.compilation import compiled
from inference.runtimes.on_openvino import OpenVinoRuntime
from inference.runtimes.splitting import split
from tests.support.tools import cli, wait_for


def test_lone_picture_runs_at_once_and_those_that_wait_share_a_batch_of_a_fixed_size():
    sizes, busy = [], threading.Event()

    def run(pictures):
        sizes.append(len(pictures))
        busy.wait()
        return {"double": 2 * pictures}

    batcher = Batcher(run, [1, 4, 16])
    with ThreadPoolExecutor(8) as pool:
        futures = [pool.submit(batcher, np.array([0]))]
        wait_for(lambda: sizes == [1])
        futures += [pool.submit(batcher, np.array([number])) for number in range(1, 7)]
        wait_for(lambda: len(batcher._waiting) == 6)
        busy.set()
    assert [future.result()["double"].tolist() for future in futures] == [[2 * number] for number in range(7)]
    assert sizes == [1, 16]
    assert batcher(np.arange(19))["double"].tolist() == list(range(0, 38, 2)) and sizes[2:] == [16, 4]
    with pytest.raises(ZeroDivisionError):
        Batcher(lambda _: 1 / 0, [1])(np.zeros(1))


def test_network_cut_into_trunks_gives_what_it_gave_whole():
    random, picture = np.random.default_rng(0), ops.parameter([1, 8, 8, 1], np.float32)

    def convolved(source, *shape):
        return ops.convolution(source, random.normal(size=shape).astype(np.float32), [1, 1], [0, 0], [0, 0], [1, 1])

    shared = convolved(ops.transpose(picture, [0, 3, 1, 2]), 3, 1, 1, 1)
    one, two, three = (ops.relu(convolved(shared, 4, 3, 3, 3)) for _ in range(3))
    (joined := ops.add(ops.multiply(one, two), ops.add(three, one))).output(0).get_tensor().set_names({"joined"})
    whole, pictures = openvino.Model([joined], [picture]), random.random((2, 8, 8), np.float32)
    assert len(parts := split(whole)) == 4
    assert np.allclose(
        OpenVinoRuntime(parts)(pictures)["joined"], OpenVinoRuntime([whole])(pictures)["joined"], atol=1e-4
    )


def test_compiled_trunks_take_the_gray_picture_itself(model):
    parts = [openvino.Core().read_model(path) for path in sorted(compiled(model.bundle).glob("int8-*.xml"))[:-1]]
    firsts = [next(node for node in part.get_ordered_ops() if node.get_type_name() == "Convolution") for part in parts]
    assert sorted(list(node.get_input_shape(1)) for node in firsts) == [[32, 1, 3, 3], [64, 1, 7, 7], [64, 1, 7, 7]]


def test_optimized_form_that_is_cut_short_is_made_again(light):
    Ensemble.load(bundle := Bundle.open(light[1]), "openvino")
    for path in (blobs := list(compiled(bundle).glob("*.blob"))):
        (short := path.with_suffix(".short")).write_bytes(path.read_bytes()[:5000])
        short.replace(path)
    assert blobs and not Ensemble.load(bundle, "openvino").self_test()


def test_int8_passes_its_self_test_without_vnni(model):
    assert "self-test on openvino int8" in cli("check", env={"ONEDNN_MAX_CPU_ISA": "AVX2"}).stdout
