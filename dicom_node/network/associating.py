"""Ask a PACS for an association, or say in an administrator's words why there is none."""

import ssl
from typing import Any

from pynetdicom.association import Association

from dicom_node.config.settings import Destination, Settings
from dicom_node.network import tls, transport
from dicom_node.network.connecting import Unreachable


def associate(settings: Settings, pacs: Destination, contexts: list[Any], **options: Any) -> Association:
    address = pacs.address
    secure = tls.context(settings.tls, listening=False) if pacs.tls else None
    try:
        peer = (address.host, address.port)
        association = transport.associate(
            settings.ae_title, address.ae_title, peer, contexts, settings.limits, secure, **options
        )
    except ssl.SSLError as error:
        raise Unreachable(f"No TLS session with {address}: {error}. Check both sides' certificates.") from error
    except (OSError, UnicodeError) as error:
        raise Unreachable(f"{address} cannot be reached: {error}. Check the address, and that it is up.") from error
    answer = association.acceptor.primitive
    if answer and association.is_rejected:
        remedy = f" Add {settings.ae_title} to it as a known node, and check its AE title." * (answer.result == 1)
        raise Unreachable(f"{address} rejected the association: {answer.reason_str}.{remedy}")
    if not answer:
        raise Unreachable(f"{address} gave no DICOM answer. Check the port, and whether it expects TLS.")
    return association
