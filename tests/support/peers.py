"""The other end of the wire: DCMTK's receiver, a PACS whose answers a test chooses, and senders."""

import io
import os
import socket
import struct
import subprocess

from pydicom import dcmread, uid
from pynetdicom import AE, AllStoragePresentationContexts, VerificationPresentationContexts, build_context, evt
from pynetdicom.dimse_messages import C_STORE_RQ
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.dsutils import encode

from tests.support.images import as_read
from tests.support.tools import LOOPBACK, free_port, listens, program, wait_for


class Archive:
    """DCMTK's storescp. It keeps one file for each instance, byte for byte as it was sent."""

    def __init__(self, folder, *flags, title="PACS"):
        self.folder, self.port, self._flags = folder, free_port(), flags or ("+xa",)
        self.address = f"{title}@{LOOPBACK}:{self.port}"
        self._process, self._studies = None, {}
        folder.mkdir()

    def start(self, *flags):
        command = [
            program("storescp"),
            *map(str, flags or self._flags),
            *["+B"] * ("--ignore" not in self._flags),
            "-pdu",
            "131072",
            "-od",
            self.folder,
            str(self.port),
        ]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(command, env=os.environ | {"TCP_NODELAY": "1"}, **quiet)
        wait_for(lambda: listens(self.port))
        return self

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def files(self, image=None):
        """Call it once the node has settled. With an image, those of its study."""
        paths = sorted(self.folder.iterdir(), key=lambda path: path.stat().st_mtime_ns)
        for path in set(paths) - self._studies.keys() if image else ():
            self._studies[path] = dcmread(path, specific_tags=["StudyInstanceUID"]).StudyInstanceUID
        return [path for path in paths if not image or self._studies[path] == image.StudyInstanceUID]

    def results(self, image=None, modality=None):
        return [one for one in map(dcmread, self.files(image)) if modality in (None, one.Modality)]


class ScriptedPacs:
    """`status` is called with each object and gives the answer. Only what it answers with success is `stored`."""

    def __init__(self, title="PACS"):
        self.port = free_port()
        self.address = f"{title}@{LOOPBACK}:{self.port}"
        self.status = lambda dataset: 0
        self.offered, self.stored = [], []
        self.ae = AE(title)

    def _take(self, event):
        self.offered.append(dataset := dcmread(io.BytesIO(event.encoded_dataset())))
        if (status := self.status(dataset)) == 0 or status >> 12 == 0xB:
            self.stored.append(dataset)
        return status

    def __enter__(self):
        self.ae.supported_contexts = [*AllStoragePresentationContexts, *VerificationPresentationContexts]
        self.ae.start_server((LOOPBACK, self.port), block=False, evt_handlers=[(evt.EVT_C_STORE, self._take)])
        return self

    def __exit__(self, *_):
        self.ae.shutdown()


def associate(port, images, title="PACS", **options):
    kinds = dict.fromkeys((image.SOPClassUID, image.file_meta.TransferSyntaxUID) for image in images)
    return AE(title).associate(LOOPBACK, port, [build_context(*kind) for kind in kinds], "DICOM_NODE", **options)


def send(port, *images, title="PACS", **options):
    """Over one association. Gives each image's status, or None if there was no association."""
    association = associate(port, images, title, **options)
    if not association.is_established:
        return None
    # pynetdicom's reactor can take the response that a sender waits for.
    take = association.dimse.get_msg
    association.dimse.get_msg = lambda block=False: take(True) if block else (None, None)
    statuses = [
        association.send_c_store(as_read(one)).get("Status") if association.is_established else None for one in images
    ]
    association.release()
    return statuses


class RawSender:
    """Writes the protocol's bytes itself, so that it can stop, stall or lie anywhere."""

    def __init__(
        self, port, title=b"PACS", sop_class=uid.ComputedRadiographyImageStorage, syntax=uid.ExplicitVRLittleEndian
    ):
        def item(kind, body):
            return struct.pack(">BxH", kind, len(body)) + body

        self.socket = socket.create_connection((LOOPBACK, port), 60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        context = item(0x20, b"\x01\0\0\0" + item(0x30, sop_class.encode()) + item(0x40, syntax.encode()))
        user = item(0x50, item(0x51, struct.pack(">L", 16384)) + item(0x52, b"1.2.3"))
        titles = b"DICOM_NODE".ljust(16) + title.ljust(16)
        self.write(1, b"\0\x01\0\0" + titles + bytes(32) + item(0x10, b"1.2.840.10008.3.1.1.1") + context + user)
        self.answer = self.read()
        self.accepted = self.answer[:1] == b"\x02"

    def write(self, kind, body):
        self.socket.sendall(struct.pack(">BxL", kind, len(body)) + body)

    def read(self):
        """One PDU, or nothing if the node hung up."""
        try:
            header = self.socket.recv(6, socket.MSG_WAITALL)
            with self.socket.makefile("rb", 0) as stream:
                body = b""
                while len(body) < int.from_bytes(header[2:]) and (
                    more := stream.read(int.from_bytes(header[2:]) - len(body))
                ):
                    body += more
            return header + body
        except ConnectionError:
            return b""

    def begin(self, image):
        """Sends the command, and gives the object's bytes."""
        request = C_STORE()
        request.MessageID, request.Priority, request.DataSet = 1, 0, io.BytesIO(b"..")
        request.AffectedSOPClassUID, request.AffectedSOPInstanceUID = image.SOPClassUID, image.SOPInstanceUID
        (message := C_STORE_RQ()).primitive_to_message(request)
        self.fragment(encode(message.command_set, True, True), flags=3)
        return encode(image, False, True)

    def fragment(self, data, flags=0):
        self.write(4, struct.pack(">LBB", len(data) + 2, 1, flags) + data)

    def finish(self, data):
        """Sends the rest, and gives the status."""
        for start in range(0, len(data), 2**19):
            self.fragment(data[start : start + 2**19], flags=2 * (start + 2**19 >= len(data)))
        answer = self.read()
        return (
            int.from_bytes(answer.partition(b"\0\0\0\x09\x02\0\0\0")[2][:2], "little")
            if answer[:1] == b"\x04"
            else None
        )

    def is_dropped(self):
        return self.read()[:1] in (b"", b"\x07")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()


def offer(port, image):
    """Once. Says whether it was stored."""
    try:
        with RawSender(port) as sender:
            return sender.accepted and sender.finish(sender.begin(image)) == 0
    except OSError:
        return False


def send_until_stored(port, image):
    """As a PACS does."""
    return wait_for(lambda: offer(port, image))
