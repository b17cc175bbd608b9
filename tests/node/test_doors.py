"""Who may connect, and what never gets out."""

import json
import socket
from ipaddress import ip_address

import httpx
import numpy as np
import psutil
import pytest
import trustme
from openvino_telemetry import Telemetry

from dicom_node.config.settings import Settings
from dicom_node.receive import admission
from tests.support.images import radiograph, rejection_note, save
from tests.support.peers import Archive, RawSender, send
from tests.support.tools import LOOPBACK, cli, run, wait_for


@pytest.mark.parametrize(
    ("given", "title", "address", "admitted", "listens_on"),
    [
        ({}, "ANY", "127.0.0.1", True, "127.0.0.1"),
        ({}, "ANY", "192.0.2.7", False, "127.0.0.1"),
        ({"pacs": ["PACS@192.0.2.7:104"]}, "PACS", "192.0.2.7", True, "0.0.0.0"),
        ({"pacs": ["PACS@192.0.2.7:104"]}, "PACS", "192.0.2.8", False, "0.0.0.0"),
        ({"pacs": ["PACS@192.0.2.7:104"]}, "OTHER", "192.0.2.7", False, "0.0.0.0"),
        ({"pacs": ["PACS@localhost:104"]}, "PACS", "127.0.0.1", True, "127.0.0.1"),
        ({"senders": ["CR1@192.0.2.0/25"]}, "CR1", "192.0.2.127", True, "0.0.0.0"),
        ({"senders": ["CR1@192.0.2.0/25"]}, "CR1", "192.0.2.128", False, "0.0.0.0"),
        ({"senders": ["*@2001:db8::/64"]}, "ANY", "2001:db8::5", True, "::"),
    ],
)
def test_only_named_senders_are_admitted(given, title, address, admitted, listens_on):
    settings = Settings(**given)
    assert admission.admits(admission.senders(settings), title, ip_address(address), []) is admitted
    assert admission.listening_address(settings) == listens_on


def test_refused_sender_is_logged_with_the_flag_that_would_admit_it(route):
    node, _ = route
    assert send(node.port, radiograph(), title="STRANGER") is None
    assert send(node.port, radiograph(), bind_address=("127.0.0.9", 0)) is None
    assert "--sender STRANGER@127.0.0.1" in node.log and "--sender PACS@127.0.0.9" in node.log
    assert send(node.port, radiograph(), title="A; rm $(x)") is None
    assert "--sender 'A; rm $(x)@127.0.0.1'" in node.log


def test_node_listens_on_loopback_and_connects_to_its_peers_alone(route):
    node, archive = route
    node.take(radiograph())
    connections = [one for process in node.family for one in process.net_connections("inet")]
    ours = {node.port, node.console_port}
    assert {one.laddr.ip for one in connections} == {LOOPBACK}
    assert {one.laddr.port for one in connections if one.status == psutil.CONN_LISTEN} == ours
    assert all(one.laddr.port in ours or one.raddr.port == archive.port for one in connections)


@pytest.mark.parametrize("client", ["unknown", "_hidden", "192.0.2.7", "127.0.0.1, unknown"])
def test_client_that_a_proxy_cannot_name_counts_as_another_machine(route, client):
    url, headers = f"{route[0].url}/api/jobs", {"X-Forwarded-For": client}
    assert httpx.get(url, headers=headers).status_code == 403
    assert httpx.get(url, headers=headers | {"X-Forwarded-Proto": "https"}).status_code == 401


def test_installed_telemetry_library_knows_the_opt_out_that_the_node_sets():
    assert Telemetry.opted_out_by_env()


def test_serving_never_imports_tensorflow(route):
    mapped = [one.path for process in route[0].family for one in process.memory_maps()]
    assert any("openvino" in path for path in mapped)
    assert not any("libtensorflow" in path for path in mapped)


@pytest.mark.parametrize("log_format", ["plain", "json"])
def test_headers_reach_no_path_log_or_metric_and_files_are_private(start_node, archive, tmp_path, log_format):
    node = start_node("--pacs", archive.address, toml=f'log_format = "{log_format}"')
    secret = {"PatientName": "Zxq^Wvy" + "y" * 70, "PatientID": "ZXQ-ID", "AccessionNumber": "ZXQ\x1b[2J\nFORGED"}
    images = [
        radiograph(SOPInstanceUID="../../../escaped", StudyInstanceUID="../../escaped", **secret),
        radiograph(SOPInstanceUID="1.2\nFORGED line", Modality="X\nFORGED", **secret),
        radiograph(SpecificCharacterSet="ZXQ", PatientBirthDate="ZXQ", PatientSex="ZXQ", **secret),
        radiograph(np.zeros((300, 300)), **secret),
        radiograph(PixelData=b"ZXQ!", PhotometricInterpretation="ZXQ", **secret),
    ]
    node.take(*images, rejection_note(images[2]))
    with RawSender(node.port, title=b"A\nFORGED") as forger:
        assert not forger.accepted

    shown = node.log + node.get("/metrics")[1]
    assert "zxq" not in shown.lower() and "Traceback" not in shown
    listed, opened = node.cli("jobs", "list").stdout, node.cli("jobs", "show", 1).stdout
    assert "FORGED" in listed and not any(line.startswith("FORGED") for line in (shown + listed).splitlines())
    assert "FORGED" in opened and "\x1b" not in opened
    assert not [path for path in tmp_path.parent.rglob("escaped*") if archive.folder not in path.parents]
    assert {path.stat().st_mode & 0o077 for path in [node.data, *node.data.rglob("*")]} == {0}
    if log_format == "json":
        assert all(json.loads(line)["message"] for line in node.log.splitlines())


def test_tls_in_both_directions_needs_a_signed_certificate_on_both_sides(start_node, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for name, issuer, host in [
        ("node", authority, LOOPBACK),
        ("pacs", authority, LOOPBACK),
        ("stranger", trustme.CA(), LOOPBACK),
        ("elsewhere", authority, "pacs.example"),
    ]:
        issued = issuer.issue_cert(host)
        issued.cert_chain_pems[0].write_to_path(tmp_path / f"{name}.pem")
        issued.private_key_pem.write_to_path(tmp_path / f"{name}.key")

    def as_peer(name):
        return "+tls", tmp_path / f"{name}.key", tmp_path / f"{name}.pem", "+cf", tmp_path / "ca.pem"

    archive = Archive(tmp_path / "archive", *as_peer("pacs"), "--require-peer-cert")
    node = start_node(
        "--sender",
        "ROUTER@cert:PACS.example",
        toml=f'bind = "{LOOPBACK}"\n[[pacs]]\naddress = "{archive.address}"\ntls = true\n'
        "[limits]\nretry_seconds = 0.3\n"
        '[tls]\ncertificate = "node.pem"\nkey = "node.key"\nauthorities = "ca.pem"\nlisten = true',
    )
    file = save(image := radiograph(), tmp_path / "image.dcm")
    for refused in ((), ("+tla", "+cf", "ca.pem"), as_peer("stranger")):
        assert run("storescu", *refused, "-aet", "PACS", LOOPBACK, node.port, file).returncode != 0
    assert not node.jobs()
    echoes = [run("echoscu", *as_peer(name), "-aet", "ROUTER", LOOPBACK, node.port) for name in ("pacs", "elsewhere")]
    assert [echo.returncode == 0 for echo in echoes] == [False, True]
    with socket.create_connection((LOOPBACK, node.port)):  # one that never shakes hands holds nobody up
        assert run("storescu", *as_peer("pacs"), "-aet", "PACS", LOOPBACK, node.port, file).returncode == 0

    for impostor, complaint in [("stranger", "unable to get local issuer"), ("elsewhere", "IP address mismatch")]:
        archive.start(*as_peer(impostor))
        wait_for(lambda: complaint in node.log)  # noqa: B023
        archive.stop()
    assert archive.files() == []
    with archive:
        node.settle()
        assert cli("check", "--config", node.config, "--data-dir", node.data).returncode == 0
    assert len(archive.files(image)) == 2
