"""What the chart renders, and that it works when its pods are started as processes."""

import json
import re
import threading
import time
import tomllib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from cryptography import x509
from deploy_tools import (
    BIN,
    CHART,
    EXAMPLES,
    MONITORING,
    OWN_EVERYTHING,
    ROOT,
    assert_scans_as_locally,
    helm,
    icegauge,
    named,
    render,
    run,
    secrets,
)
from local_pods import started
from processes import until


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    return render(tmp_path_factory.mktemp("helm"), {})


def pod(objects, component):
    return named(objects, "Deployment")[f"icegauge-{component}"]["spec"]["template"]["spec"]


def reach(objects, coordinator, home):
    (home / "ca.crt").write_text(secrets(objects)["icegauge-tls"]["ca.crt"])
    return [f"--server=https://127.0.0.1:{coordinator.ports[7460]}", "--ca=ca.crt"]


@contextmanager
def webhook(bodies):
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def token(objects, name):
    return {"ICEGAUGE_TOKEN": secrets(objects)["icegauge-tokens"][name]}


@pytest.mark.parametrize("values", [{}, OWN_EVERYTHING, MONITORING], ids=["default", "own", "monitoring"])
def test_lint(tmp_path, values):
    assert "0 chart(s) failed" in helm(tmp_path, "lint", "--strict", values=values).stdout


def test_the_chart_asks_for_this_version():
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"alow": ["s3://lake"]}, "alow"),
        ({"allow": [""]}, "allow"),
        ({"allowWrite": [""]}, "allowWrite"),
        ({"etcd": {"endpoints": ["http://etcd.example.com:2379"]}}, "https"),
        ({"etcd": {"endpoints": ["https://etcd.example.com:2379"], "user": "me"}}, "needs etcd.passwordSecret"),
        ({"tokens": {"users": [{"name": "worker", "role": "admin"}]}}, "the name worker is taken"),
        ({"tokens": {"users": [{"name": "etl", "role": "submit"}]}}, "tables"),
        ({"tokens": {"users": [{"name": "etl", "role": "write"}]}}, "tables"),
        ({"project": {"files": {"shop.yaml": ""}}}, "needs the key project.yaml"),
        ({"project": {"files": {"project.yaml": "", "rules/a.yaml": ""}}}, "rules/a.yaml"),
        ({"project": {"files": {"project.yaml": ""}, "existingSecret": "mine"}}, "not both"),
    ],
)
def test_wrong_values_are_refused(tmp_path, values, cause):
    assert cause in helm(tmp_path, "template", values=values, status=1).stderr


def test_servers_have_all_that_leaving_loopback_needs(default):
    for component in ("coordinator", "worker"):
        flags = {word.split("=")[0] for word in pod(default, component)["containers"][0]["args"]}
        assert {"--tls-cert", "--tls-key", "--tokens", "--allow", "--etcd-cert"} <= flags
        assert not {"--insecure", "--allow-write", "--http", "--project"} & flags


def test_a_pod_is_ready_only_as_a_member_but_lives_without_etcd(default):
    for component in ("coordinator", "worker"):
        container = pod(default, component)["containers"][0]
        services = [container[f"{probe}Probe"]["grpc"].get("service") for probe in ("startup", "readiness", "liveness")]
        assert services == [None, "ready", None]


@pytest.mark.parametrize(
    ("worker", "requested"),
    [
        ({}, "50Gi"),
        ({"spill": {"size": "7Gi"}}, "7Gi"),
        ({"spill": {"storageClass": "fast"}}, "256Mi"),
        ({"resources": {"requests": {"ephemeral-storage": "1Gi"}}}, "1Gi"),
    ],
)
def test_spill_on_the_nodes_disk_is_requested(tmp_path, worker, requested):
    objects = render(tmp_path, {"worker": worker})
    requests = {
        role: pod(objects, role)["containers"][0]["resources"]["requests"] for role in ("worker", "coordinator")
    }
    assert requests["worker"] == {"cpu": 4, "memory": "8Gi", "ephemeral-storage": requested}
    assert requests["coordinator"]["ephemeral-storage"] == "10Gi"


def test_a_worker_sees_only_its_own_secrets(default):
    volumes = [volume["secret"] for volume in pod(default, "worker")["volumes"] if "secret" in volume]
    seen = "".join(
        secrets(default)[secret["secretName"]][item["key"]] for secret in volumes for item in secret["items"]
    )
    assert secrets(default)["icegauge-tokens"]["worker"] in seen
    assert secrets(default)["icegauge-tokens"]["admin"] not in seen
    assert secrets(default)["icegauge-etcd"]["member.key"] not in seen


def test_the_certificate_of_etcd_names_the_hosts_that_are_dialled(default):
    certificate = x509.load_pem_x509_certificate(secrets(default)["icegauge-etcd"]["member.crt"].encode())
    names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    dialled = re.findall(r"https://([^:]+):2379", " ".join(pod(default, "worker")["containers"][0]["args"]))
    assert dialled == [f"icegauge-etcd-{number}.icegauge-etcd.quality.svc" for number in range(3)]
    assert names.get_values_for_type(x509.DNSName) == dialled


def test_only_the_coordinators_port_is_open_to_other_pods(default):
    def component(selector):
        return selector["podSelector"].get("matchLabels", {}).get("app.kubernetes.io/component", "any")

    admitted = {
        (component(policy["spec"]), rule["ports"][0]["port"]): [component(peer) for peer in rule["from"]]
        for policy in named(default, "NetworkPolicy").values()
        for rule in policy["spec"]["ingress"]
    }
    assert admitted == {
        ("coordinator", 7460): ["coordinator", "any"],
        ("worker", 7461): ["coordinator", "worker"],
        ("etcd", 2379): ["coordinator", "worker"],
        ("etcd", 2380): ["etcd"],
    }


def test_nothing_is_made_that_the_operator_brings(tmp_path):
    objects = render(tmp_path, OWN_EVERYTHING)
    assert not {found["kind"] for found in objects} & {"Secret", "StatefulSet", "PersistentVolumeClaim"}
    assert pod(objects, "worker")["serviceAccountName"] in named(objects, "ServiceAccount")
    assert {"--allow=s3://odd: #name", "--allow-write=s3://odd: #name"} <= set(
        pod(objects, "worker")["containers"][0]["args"]
    )
    for secret in ("my-settings", "my-project", "my-webhooks"):
        assert secret in json.dumps(pod(objects, "coordinator"))
        assert secret not in json.dumps(pod(objects, "worker"))


@pytest.mark.parametrize("viewers", [[], [{"ipBlock": {"cidr": "10.8.0.0/16"}}]])
def test_only_its_viewers_reach_the_dashboard(tmp_path, viewers):
    objects = render(tmp_path, {"dashboard": {"enabled": True}, "networkPolicy": {"viewers": viewers}})
    rules = named(objects, "NetworkPolicy")["icegauge-coordinator"]["spec"]["ingress"]
    assert [rule["from"] for rule in rules if rule["ports"] == [{"port": 7480}]] == ([viewers] if viewers else [])
    service = named(objects, "Service")["icegauge"]["spec"]
    assert ([port["port"] for port in service["ports"]], service["sessionAffinity"]) == ([7460, 7480], "ClientIP")


def test_with_default_values_nothing_can_be_read(tmp_path, default):
    with started(default, tmp_path) as pods:
        server = reach(default, pods["icegauge-coordinator-0"], tmp_path)
        scan = [icegauge(), "scan", EXAMPLES / "orders", *server]
        assert "a token is needed" in run(tmp_path, *scan, status=2).stderr
        assert "outside the locations" in run(tmp_path, *scan, env=token(default, "admin"), status=2).stderr

        files = tmp_path / "icegauge-worker-0/etcd"
        endpoint = f"--endpoints=https://127.0.0.1:{pods['icegauge-etcd-0'].ports[2379]}"
        get = [BIN / "etcdctl", endpoint, f"--cacert={files}/ca.crt", "get", "/icegauge/quality/icegauge/v1/leader"]
        assert "https://" in run(tmp_path, *get, f"--cert={files}/tls.crt", f"--key={files}/tls.key").stdout
        assert not run(tmp_path, *get, "--command-timeout=1s", status=1).stdout


def test_the_rendered_pods_serve_a_scan_and_a_load(tmp_path):
    shop = tmp_path / "shop"
    readable = [str(EXAMPLES), str(shop)]
    users = [{"name": "etl", "role": "submit"}, {"name": "loader", "role": "write"}]
    values = {
        "allow": readable,
        "allowWrite": [str(shop)],
        "state": str(tmp_path / "state"),
        "tokens": {"users": [user | {"tables": readable} for user in users]},
        "worker": {"resources": {"requests": {"cpu": 1, "memory": "1Gi"}, "limits": {"memory": "1Gi"}}},
    }
    objects = render(tmp_path, values)
    with started(objects, tmp_path) as pods:
        # One of the two is a standby.
        for number in range(2):
            server = reach(objects, pods[f"icegauge-coordinator-{number}"], tmp_path)
            listing = [icegauge(), "jobs", "workers", "--format=json", *server]
            deadline = time.monotonic() + 60
            while len(workers := json.loads(run(tmp_path, *listing, env=token(objects, "admin")).stdout)) < 2:
                assert time.monotonic() < deadline
                time.sleep(0.2)
            assert [worker["threads"] for worker in workers] == [1] * 2
            assert_scans_as_locally(tmp_path, *server, env=token(objects, "etl"))

        load = [icegauge(), "load", shop / "orders", EXAMPLES / "orders", "--create", "--format=json", *server]
        assert "`write`" in run(tmp_path, *load, env=token(objects, "etl"), status=2).stderr
        assert json.loads(run(tmp_path, *load, env=token(objects, "loader")).stdout)["rows_added"] == 5000


def test_the_project_is_scanned_and_its_failure_sent_and_shown(tmp_path):
    files = {
        name: text.replace("s3://lake/sales", str(EXAMPLES)) for name, text in MONITORING["project"]["files"].items()
    }
    values = MONITORING | {"allow": [str(EXAMPLES)], "etcd": {"bundled": {"replicas": 1}}}
    objects = render(tmp_path, values | {"project": MONITORING["project"] | {"files": files}})
    alerts = []
    with (
        webhook(alerts) as url,
        started(objects, tmp_path, {"webhooks": {"SLACK_WEBHOOK": url}}) as pods,
    ):
        assert "unique(order_id)" in until(lambda: alerts)[0]

        coordinator = pods["icegauge-coordinator-0"]
        reach(objects, coordinator, tmp_path)
        get = ["curl", "--silent", "--include", "--cacert", "ca.crt", f"https://127.0.0.1:{coordinator.ports[7480]}"]
        assert run(tmp_path, *get).stdout.startswith("HTTP/2 401")
        page = run(tmp_path, *get, "--oauth2-bearer", token(objects, "stewards")["ICEGAUGE_TOKEN"]).stdout
        assert page.startswith("HTTP/2 200") and "unique(order_id)" in page
