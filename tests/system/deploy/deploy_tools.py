"""Running Helm and icegauge, and reading what the chart renders."""

import json
import os
import re
import subprocess
from base64 import b64decode
from pathlib import Path
from typing import Any

import yaml
from servers import TOOLS, environment

ROOT = Path(__file__).parents[3]
CHART = ROOT / "deploy/chart"
EXAMPLES = ROOT / "examples"
BIN = TOOLS / "deploy/bin"

Object = dict[str, Any]

# The other side of every choice that the default values make.
OWN_EVERYTHING: Object = {
    "image": {"repository": "registry.example.com/icegauge", "tag": "1", "pullSecrets": [{"name": "registry"}]},
    "allow": ["s3://lake", "s3://odd: #name"],
    "allowWrite": ["s3://odd: #name"],
    "state": "s3://ops/icegauge",
    "tokens": {"existingSecret": "my-tokens"},
    "tls": {"existingSecret": "my-tls", "name": "icegauge.example.com"},
    "settingsSecret": "my-settings",
    "dashboard": {"enabled": True},
    "project": {"existingSecret": "my-project", "varsSecret": "my-webhooks"},
    "env": [{"name": "AWS_REGION", "value": "eu-west-1"}],
    "envFrom": [{"secretRef": {"name": "my-keys"}}],
    "volumes": [{"name": "lake", "persistentVolumeClaim": {"claimName": "lake"}}],
    "volumeMounts": [{"name": "lake", "mountPath": "/lake"}],
    "podLabels": {"azure.workload.identity/use": "true"},
    "serviceAccount": {"name": "scanner", "annotations": {"eks.amazonaws.com/role-arn": "arn:aws:iam::1:role/scan"}},
    "worker": {
        "autoscaling": {"enabled": False},
        "replicas": 1000,
        "maxUnavailable": 10,
        "spill": {"storageClass": "fast"},
        "nodeSelector": {"pool": "scan"},
        "tolerations": [{"key": "spot", "operator": "Exists"}],
    },
    "etcd": {
        "endpoints": ["https://etcd.example.com:2379"],
        "existingSecret": "my-etcd",
        "clientCertificate": False,
        "user": "icegauge",
        "passwordSecret": "my-password",
    },
    "networkPolicy": {
        "clients": [],
        "scrapers": [{"namespaceSelector": {"matchLabels": {"team": "monitoring"}}}],
        "viewers": [{"ipBlock": {"cidr": "10.8.0.0/16"}}],
    },
}

# The values that the manual shows for a dashboard and a project.
MONITORING: Object = yaml.safe_load(re.search(r"```yaml\n(.*?)```", (ROOT / "docs/operations.md").read_text(), re.S)[1])


def run(
    home: Path, *command: object, env: dict[str, str] | None = None, stdin: str = "", status: int = 0
) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    variables = environment(home) | (env or {})
    done = subprocess.run(words, cwd=home, env=variables, input=stdin, capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def icegauge() -> Path:
    return Path(os.environ["ICEGAUGE_BIN"]).resolve()


def helm(home: Path, *words: object, values: Object, status: int = 0) -> subprocess.CompletedProcess[str]:
    return run(home, BIN / "helm", *words, CHART, "--values=-", stdin=json.dumps(values), status=status)


def render(home: Path, values: Object, release: str = "icegauge") -> list[Object]:
    text = helm(home, "template", "--namespace=quality", release, values=values).stdout
    return [found for found in yaml.safe_load_all(text) if found]


def named(objects: list[Object], kind: str) -> dict[str, Object]:
    return {found["metadata"]["name"]: found for found in objects if found["kind"] == kind}


def secrets(objects: list[Object]) -> dict[str, dict[str, str]]:
    return {
        name: {key: b64decode(value).decode() for key, value in secret["data"].items()}
        for name, secret in named(objects, "Secret").items()
    }


def assert_scans_as_locally(home: Path, *server: object, env: dict[str, str] | None = None) -> None:
    scan = [icegauge(), "scan", EXAMPLES / "orders", "--rules", EXAMPLES / "rules.yaml", "--format=json"]
    local, remote = (json.loads(run(home, *scan, *more, env=env, status=1).stdout) for more in ([], server))

    def figures(report: Object) -> list[object]:
        columns = [(column["name"], column["nulls"]) for column in report["columns"]]
        rules = [(rule["name"], rule["status"], rule.get("failed")) for rule in report["rules"]]
        return [report["rows"], report["score"], columns, rules]

    assert all(figures(local))
    assert figures(remote) == figures(local)
