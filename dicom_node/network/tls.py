"""TLS 1.2 or later, with a certificate on both sides."""

import ssl

from dicom_node import UserError
from dicom_node.config.settings import Tls


def context(settings: Tls, listening: bool) -> ssl.SSLContext:
    purpose = ssl.Purpose.CLIENT_AUTH if listening else ssl.Purpose.SERVER_AUTH
    try:
        tls = ssl.create_default_context(purpose, cafile=settings.authorities)
    except OSError as error:
        raise UserError(f"tls.authorities: {settings.authorities} holds no PEM certificate: {error}") from error
    tls.verify_mode = ssl.CERT_REQUIRED
    if settings.certificate:
        try:
            tls.load_cert_chain(settings.certificate, settings.key, password=b"")
        except OSError as error:
            raise UserError(
                f"tls.certificate and tls.key must be a matching PEM pair without a passphrase: {error}"
            ) from error
    return tls
