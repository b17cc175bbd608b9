"""Each file in deploy/, before its own validator."""

import json
import re
import sys
from pathlib import Path

from dicom_node.config.loading import OTHER_VARIABLES, VARIABLES, load_settings
from dicom_node.monitor.alerts import KINDS
from tests.support.tools import run

DEPLOY = Path(__file__).parents[2] / "deploy"
RULES = DEPLOY / "prometheus" / "alerts.yml"


def test_systemd_unit_is_valid_and_hardened():
    unit = (DEPLOY / "dicom-node.service").read_text().replace("/opt/dicom-node/bin/dicom-node", sys.executable)
    Path("dicom-node.service").write_text(unit)
    assert not re.search("^(ProtectClock|DeviceAllow)", unit, re.M)  # either can hide a GPU
    verified = run("systemd-analyze", "verify", "./dicom-node.service")
    assert verified.returncode == 0 and "dicom-node" not in verified.stderr, verified.stderr
    assert (
        run("systemd-analyze", "security", "--offline=true", "--threshold=20", "./dicom-node.service").returncode == 0
    )


def test_compose_file_is_valid_and_has_no_password_of_its_own(monkeypatch):
    assert "choose a password" in run("docker-compose", "-f", DEPLOY / "compose.yaml", "config").stderr
    monkeypatch.setenv("ORTHANC_PASSWORD", "chosen")
    checked = run("docker-compose", "-f", DEPLOY / "compose.yaml", "config")
    assert checked.returncode == 0 and str(DEPLOY / "route.lua") in checked.stdout, checked.stderr


def test_kubernetes_manifests_build_with_valid_settings():
    built = run("kubectl", "kustomize", DEPLOY / "kubernetes")
    assert built.returncode == 0 and "replicas: 2" in built.stdout, built.stderr
    assert "publishNotReadyAddresses: true" in built.stdout  # or a node's metrics vanish when they are needed
    assert load_settings(DEPLOY / "kubernetes" / "dicom-node.toml").shadow


def test_every_variable_is_a_setting():
    text = " ".join(path.read_text() for path in DEPLOY.rglob("*") if path.is_file())
    assert (used := set(re.findall(r"DICOM_NODE_\w+", text))) and used <= {*VARIABLES, *OTHER_VARIABLES}


def test_alert_rules_name_real_metrics_and_fire_only_when_they_should(route):
    exposed = route[0].get("/metrics")[1]
    named = re.findall(r"dicom_node_\w+", RULES.read_text())
    assert named and all(f"# TYPE {name} " in exposed for name in named)
    assert 'dicom_node_refusals_total{cause="disk"} 0' in exposed  # or its first rise would not be seen
    series = {
        'up{job="dicom-node"}': "1x60",
        "dicom_node_database_up": "1x30 0x30",
        "dicom_node_ready": "1x30 0x30",
        'dicom_node_refusals_total{cause="disk"}': "0x30 0+1x30",
        'dicom_node_objects_total{status="failed"}': "0x30 0+1x30",
        "dicom_node_queued_jobs": "0x30 50x30",
        **{f'dicom_node_alerts{{kind="{kind}"}}': "0x30 1x30" for kind in KINDS if kind != "refused"},
        **{f'dicom_node_undelivered{{destination="A",state="{one}"}}': "0x30 2x30" for one in ("pending", "refused")},
    }
    firing = 'count(ALERTS{alertstate="firing"}) or vector(0)'
    expected = {"25m": 0, "58m": RULES.read_text().count("- alert:") - 1}
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [
            {"expr": firing, "eval_time": at, "exp_samples": [{"labels": "{}", "value": count}]}
            for at, count in expected.items()
        ],
    }
    Path("test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    tested = run("promtool", "test", "rules", "test.yml")
    assert tested.returncode == 0, tested.stdout + tested.stderr
