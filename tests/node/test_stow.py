"""STOW-RS in, byte by byte, and what STOW-RS out makes of a server's answers."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.support.images import as_bytes, radiograph
from tests.support.node import NodeProcess
from tests.support.tools import LOOPBACK, wait_for

TOKEN = "a-token-of-some-length"
HEADERS = {
    "Authorization": f"Bearer {TOKEN}",
    "Content-Type": 'multipart/related; type="application/dicom"; boundary="B"',
}


def body(*parts):
    return b"".join(b"--B\r\nContent-Type: application/dicom\r\n\r\n" + part + b"\r\n" for part in parts) + b"--B--"


@pytest.fixture(scope="module")
def node(tmp_path_factory, light):
    toml = f'stow_token = "{TOKEN}"\n[limits]\nobject_mb = 1'
    yield (running := NodeProcess(tmp_path_factory.mktemp("stow"), *light, toml=toml).start())
    running.kill()


def post(node, content, path="", **headers):
    return httpx.post(f"{node.url}/dicomweb/studies{path}", content=content, headers=HEADERS | headers, timeout=60)


def listed(response, sequence, attribute):
    return [item[attribute]["Value"][0] for item in response.json().get(sequence, {"Value": []})["Value"]]


def test_each_part_is_answered_and_only_whole_objects_are_kept(node):
    good, elsewhere, cut = radiograph(), radiograph(), radiograph()
    mixed = post(node, body(as_bytes(good), b"not DICOM", as_bytes(elsewhere)), f"/{good.StudyInstanceUID}")
    assert (mixed.status_code, mixed.headers["content-type"]) == (202, "application/dicom+json")
    assert listed(mixed, "00081199", "00081155") == [good.SOPInstanceUID]
    assert listed(mixed, "00081198", "00081197") == [0xC000, 0xA900]

    whole = body(as_bytes(good))
    in_pieces = (whole[start : start + 7001] for start in range(0, len(whole), 7001))
    attempts = [in_pieces, body(b"not DICOM"), body(as_bytes(cut))[:-5000], b"", body(as_bytes(cut) * 4)]
    assert [post(node, content).status_code for content in attempts] == [200, 409, 400, 400, 503]
    assert post(node, as_bytes(good), **{"Content-Type": "application/dicom"}).status_code == 415
    node.settle()
    assert {(job["sop_instance_uid"], job["status"]) for job in node.jobs()} == {(good.SOPInstanceUID, "analyzed")}
    wait_for(lambda: len(node.spool) == 3 * len(node.jobs()))


def test_its_token_opens_stow_alone_and_no_other_opens_stow(node, route):
    content = body(as_bytes(image := radiograph()))
    for authorization in ("", "Bearer wrong", node.client().headers["Authorization"]):
        assert post(node, content, Authorization=authorization).status_code == 401
    assert httpx.get(f"{node.url}/api/jobs", headers=HEADERS).status_code == 401
    assert post(route[0], content).status_code == 403
    assert node.jobs(image) == route[0].jobs(image) == []


def test_only_a_server_that_names_the_instance_has_stored_it(start_node, light):
    failure = {"00081198": {"vr": "SQ", "Value": [{"00081197": {"vr": "US", "Value": [0xC123]}}]}}
    answers, seen = [(200, "<html>Sign in</html>"), (302, ""), (503, ""), (409, json.dumps(failure))], []

    class Server(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            seen.append((self.path, self.headers["Authorization"]))
            status, text = answers[len(seen) - 1]
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(text.encode())

    with ThreadingHTTPServer((LOOPBACK, 0), Server) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://{LOOPBACK}:{server.server_port}/root/"
        toml = f'[[dicomweb]]\nurl = "{url}"\ntoken = "t"\nsend = ["capture"]\n[limits]\nretry_seconds = 0.1'
        (delivery,) = start_node(*light, toml=toml).take(radiograph())["deliveries"]
        server.shutdown()
    assert (delivery["state"], seen) == ("refused", [("/root/studies", "Bearer t")] * 4) and "C123" in delivery["error"]
