"""Files are written ahead of time, and only what changed is written again."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dicom_node.analyze.analysis import analyze
from dicom_node.results.drawing import draw
from dicom_node.store.spool import PIECE, STRETCH, Spool
from inference.pose import Pose
from tests.support.images import chest, clouded, radiograph, save

PIECES = [np.random.default_rng(size).bytes(size) for size in (1, 2, 700, 701, PIECE, STRETCH + 3)]
PIECES += [piece[::-1] for piece in PIECES]


@pytest.fixture
def spool(tmp_path):
    (spool := Spool(tmp_path / "spool")).prepare("1.2")
    return spool


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=4), min_size=1, max_size=3))
def test_file_holds_its_last_filling_whatever_came_before(spool, fillings):
    with spool.saving() as batch:
        for pieces in fillings[:-1]:
            batch.drafts["one"].fill(pieces)
        name = batch.save("one", fillings[-1])
    assert spool.path(name).read_bytes() == b"".join(fillings[-1])


def test_draft_that_is_not_saved_and_a_batch_that_fails_leave_nothing(spool):
    with spool.saving() as batch:
        batch.drafts["unused"].fill(PIECES)
    with pytest.raises(TypeError), spool.saving() as batch:
        batch.save("first", PIECES)
        batch.save("second", [PIECES[0], "not bytes"])
    assert list(spool.files()) == []


@pytest.mark.parametrize(
    ("pixels", "status", "tinted"),
    [
        (chest, "analyzed", False),
        (clouded, "analyzed", True),
        (lambda: Pose(1, False).apply(chest()[:, 20:-20]), "analyzed", False),
        (lambda: np.random.default_rng(0).random((300, 400)), "skipped", False),
    ],
    ids=["plain", "under a heat map", "turned", "refused"],
)
def test_capture_begun_before_its_score_arrives_as_one_drawn_after_it(route, model, tmp_path, pixels, status, tinted):
    (node, archive), image = route, radiograph(pixels())
    assert node.take(image)["status"] == status
    arrived = archive.results(image, "OT")[0].pixel_array
    assert np.array_equal(arrived, draw(analyze(save(image, tmp_path / "a.dcm"), model), model.title))
    assert np.ptp(arrived[:700], axis=2).any() == tinted
    assert not list((node.data / "spool" / "partial").iterdir())
