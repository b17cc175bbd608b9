"""Results join the spool together, or not at all."""

import errno
import os
import threading
import zlib

import pytest

from dicom_node.store.spool import SYNC_EVERY, Spool
from dicom_node.workflow.repair import is_intact
from dicom_node.workflow.saving import save_result, save_results
from tests.support.images import as_bytes, chest, radiograph


@pytest.fixture
def spool(tmp_path):
    (spool := Spool(tmp_path / "spool")).prepare("1.2")
    return spool


def test_saved_file_is_the_dataset_as_pydicom_encodes_it(spool):
    image = radiograph()
    assert spool.path(save_result(spool, "report", image).file).read_bytes() == as_bytes(image)
    assert len(list(spool.files())) == 1


def test_batch_that_fails_in_mid_write_leaves_nothing(spool):
    (broken := radiograph()).add_new(0x7FE10010, "US", "not a number")
    with pytest.raises(OSError, match="not an integer"):
        save_results(spool, [("capture", radiograph()), ("report", broken)])
    assert list(spool.files()) == []


@pytest.mark.parametrize("later_pieces", [0, 3])
def test_write_that_the_disk_lost_while_an_object_arrived_keeps_it_out_of_the_spool(spool, monkeypatch, later_pieces):
    reported = threading.Event()

    def fails_once(descriptor):
        if not reported.is_set():
            reported.set()
            raise OSError(errno.EIO, "lost")

    def finish():
        for _ in range(later_pieces):
            draft.write(bytes(SYNC_EVERY))
        draft.publish()

    monkeypatch.setattr(os, "fsync", fails_once)
    (draft := spool.begin()).write(bytes(SYNC_EVERY))
    assert reported.wait(60)
    with pytest.raises(OSError, match="lost"):
        finish()
    draft.discard()
    assert list(spool.files()) == []


def test_checksum_is_that_of_the_whole_file_and_outlasts_the_systems_cache(spool):
    image = radiograph(chest(1500))
    stored = save_result(spool, "capture", image)
    spool.uncache(stored.file)
    assert len(as_bytes(image)) > 2**21
    assert stored.checksum == spool.checksum(stored.file) == zlib.crc32(as_bytes(image))
    spool.remove([stored.file])
    spool.uncache(stored.file)  # a purge may have come first
    assert not is_intact(spool, stored)
