"""Connections that are not DICOM associations. They use no proxy and follow no redirect."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit

from dicom_node import UserError
from dicom_node.config.settings import Hl7, Settings
from dicom_node.network import tls


class Unreachable(UserError):
    """No connection. Nothing was sent."""


@contextmanager
def _reaching(name: str, host: str, port: int) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        raise Unreachable(f"{name} ({host} port {port}) cannot be reached: {error}.") from error


def to_hl7(settings: Settings, receiver: Hl7) -> socket.socket:
    host, port = receiver.address.host, receiver.address.port
    secure = tls.context(settings.tls, listening=False) if receiver.tls else None
    with _reaching(receiver.name, host, port):
        connection = socket.create_connection((host, port), settings.limits.connect_seconds)
        connection = secure.wrap_socket(connection, server_hostname=host) if secure else connection
    connection.settimeout(settings.limits.idle_seconds)
    return connection


def to_web(settings: Settings, name: str, url: str) -> HTTPConnection:
    parts, timeout = urlsplit(url), settings.limits.connect_seconds
    if parts.scheme == "https":
        secure = ssl.create_default_context()
        if settings.tls.authorities:
            secure.load_verify_locations(settings.tls.authorities)
        client: HTTPConnection = HTTPSConnection(parts.netloc, timeout=timeout, context=secure)
    else:
        client = HTTPConnection(parts.netloc, timeout=timeout)
    with _reaching(name, client.host, client.port):
        client.connect()
    client.sock.settimeout(settings.limits.idle_seconds)
    return client


def target_of(url: str) -> str:
    """As a request line has it."""
    return urlsplit(url)._replace(scheme="", netloc="", fragment="").geturl() or "/"
