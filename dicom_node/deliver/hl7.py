"""HL7 v2.5.1 ORU^R01, over MLLP."""

import re
import socket
from datetime import datetime

from dicom_node.config.settings import Hl7
from dicom_node.results.instance import DISCLAIMER
from dicom_node.store.deliveries import Delivery
from inference.bundle import PRIVATE_SCHEME

START, END = b"\x0b", b"\x1c\r"
ESCAPES = str.maketrans(
    {"|": "\\F\\", "^": "\\S\\", "&": "\\T\\", "~": "\\R\\", "\\": "\\E\\"}
    | {chr(code): f"\\X{code:02X}\\" for code in range(32)}
)
FLAGS = {"positive": "A", "indeterminate": "IND", "negative": ""}  # a negative screen is not "normal"
# The status of the order, then of each observation: preliminary, corrected, or posted in error.
STATUSES = {"result": ("P", "P"), "correction": ("C", "C"), "withdrawn": ("X", "W")}


def _segment(name: str, fields: dict[int, str | tuple[str, ...]]) -> str:
    """By field number. A tuple is a field's components."""
    values = [fields.get(number, "") for number in range(3 if name == "MSH" else 1, max(fields) + 1)]
    texts = [
        "^".join(part.translate(ESCAPES) for part in ((value,) if isinstance(value, str) else value))
        for value in values
    ]
    return "|".join([name, *["^~\\&"] * (name == "MSH"), *texts])


def message(receiver: Hl7, sender: str, delivery: Delivery) -> str:
    assert delivery.payload and delivery.identity
    news, who = delivery.payload, delivery.identity
    made = f"{datetime.fromtimestamp(news['at']).astimezone():%Y%m%d%H%M%S%z}"
    order_status, status = STATUSES[news["event"]]
    family, given, middle, prefix, suffix = [*who.patient_name.partition("=")[0].split("^"), *[""] * 4][:5]

    observations: list[dict[int, str | tuple[str, ...]]] = []
    for name, finding in news.get("findings", {}).items():
        observations += [
            {2: "ST", 3: (name, "", PRIVATE_SCHEME), 5: finding["result"], 8: FLAGS[finding["result"]]},
            {2: "NM", 3: (f"{name}.score", "", PRIVATE_SCHEME), 5: f"{finding['probability']:.4f}"},
            {2: "TX", 3: (f"{name}.statement", "", PRIVATE_SCHEME), 5: finding["statement"]},
        ]
    closing = f"{DISCLAIMER} {news['model']}" if observations else "The earlier result for this image is withdrawn."
    observations.append({2: "TX", 3: ("notice", "", PRIVATE_SCHEME), 5: closing})

    header: dict[int, str | tuple[str, ...]] = {3: sender, 5: receiver.address.ae_title, 6: receiver.facility, 7: made}
    header |= {9: ("ORU", "R01", "ORU_R01"), 10: _control_id(delivery), 11: "P", 12: "2.5.1", 18: "UNICODE UTF-8"}
    segments = [
        _segment("MSH", header),
        _segment("PID", {1: "1", 3: (who.patient_id, "", "", who.issuer), 5: (family, given, middle, suffix, prefix),
                         7: who.plain["PatientBirthDate"], 8: who.plain["PatientSex"]}),
        _segment("OBR", {1: "1", 3: who.accession, 4: ("AI-CHEST", "AI chest screen", PRIVATE_SCHEME),
                         7: who.plain["StudyDate"], 18: who.accession, 22: made, 25: order_status}),
        *(_segment("OBX", {1: str(number), 11: status} | one) for number, one in enumerate(observations, start=1)),
    ]  # fmt: skip
    return "\r".join(segments) + "\r"


def _control_id(delivery: Delivery) -> str:
    return delivery.result.reference.sop_instance_uid[:20]


def send(connection: socket.socket, receiver: Hl7, sender: str, delivery: Delivery) -> tuple[str | None, bool]:
    """What went wrong, if anything, and whether that is final. The answer's own text may quote the patient."""
    connection.sendall(START + message(receiver, sender, delivery).encode() + END)
    answer = b""
    while END not in answer and len(answer) < 2**16 and (more := connection.recv(4096)):
        answer += more
    if not (acknowledged := re.search(rb"[\r\n]MSA\|([AC][AER])\|" + _control_id(delivery).encode(), answer)):
        return "did not acknowledge the message", False
    code = acknowledged[1].decode()
    # AR also stands for a receiver that is briefly out of order.
    return (None, False) if code[1] == "A" else (f"answered {code}", code in ("AE", "CR"))
