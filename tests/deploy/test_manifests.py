"""Whatever deploy/, the Dockerfile and the Compose file name exists, and their numbers fit the defaults."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from prometheus_client.metrics import MetricWrapperBase

from gateway import metrics
from gateway.cli import app
from gateway.config import ConsumerSettings
from gateway.config.settings import FileSettings
from gateway.dev.programs import PROMTOOL
from gateway.senders.presets import PRESETS
from tests.deploy.release import RELEASES
from tests.support.databases import connect

ROOT = Path(__file__).parents[2]
DEPLOY, MONITORING = ROOT / "deploy", ROOT / "deploy/monitoring"
DOCKERFILE = (ROOT / "Dockerfile").read_text()
COMPOSE = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
DEFAULTS = FileSettings()
ROLES = {"serve", "work", "sweep", "notify", "console"}


def documents(path):
    return list(yaml.safe_load_all(path.read_text()))


BASE = [
    resource
    for name in documents(DEPLOY / "base/kustomization.yaml")[0]["resources"]
    for resource in documents(DEPLOY / "base" / name)
]
SCALER, SCALER_LOGIN = documents(DEPLOY / "keda/workers.yaml")


def of_kind(*kinds):
    return [resource for resource in BASE if resource["kind"] in kinds]


def pod_of(workload):
    return workload["spec"].get("jobTemplate", workload)["spec"]["template"]


def selected_by(labels):
    """The one workload whose pods have these labels."""
    workloads = of_kind("Deployment", "Job", "CronJob")
    (found,) = [each for each in workloads if labels.items() <= pod_of(each)["metadata"]["labels"].items()]
    return found


def container_of(workload):
    (container,) = pod_of(workload)["spec"]["containers"]
    return container


def parse(arguments):
    """The values that the real command gets. An unknown command or option raises."""
    name, *rest = arguments
    return app.commands[name].make_context(name, rest).params


def ports_of(arguments):
    options = parse(arguments)
    assert options["host"] == "0.0.0.0"
    ports = {"http": options.get("port"), "metrics": options["metrics_port"]}
    return {name: port for name, port in ports.items() if port}


def test_manifests_fit_the_kubernetes_schemas():
    newest = kubernetes_validate.latest_version()
    for resource in BASE:
        assert kubernetes_validate.validate(resource, newest, strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(of_kind("Service")[0] | {"spec": {"prots": []}}, newest, strict=True)


@pytest.mark.parametrize("folder", [".", "base", "keda", "monitoring"])
def test_kustomizations_list_their_files_and_patch_what_exists(folder):
    (kustomization,) = documents(DEPLOY / folder / "kustomization.yaml")
    generated = [name for each in kustomization.get("configMapGenerator", []) for name in each["files"]]
    assert all((DEPLOY / folder / name).exists() for name in kustomization["resources"] + generated)
    manifests = {path.name for path in (DEPLOY / folder).glob("*.yaml") if "\nmetadata:" in path.read_text()}
    assert manifests <= set(kustomization["resources"])
    for patch in kustomization.get("patches", []):
        name = patch["target"].get("name", "ackfirst")
        for operation in yaml.safe_load(patch["patch"]):
            (node,) = [each for each in of_kind(patch["target"]["kind"]) if each["metadata"]["name"] == name]
            for part in operation["path"].split("/")[1:]:
                node = node[int(part) if part.isdigit() else part]


def test_every_pod_runs_a_real_command_locked_down():
    for workload in of_kind("Deployment", "Job", "CronJob"):
        container, security = container_of(workload), pod_of(workload)["spec"]["securityContext"]
        parse(container["args"])
        assert container["image"] == documents(DEPLOY / "kustomization.yaml")[0]["images"][0]["name"]
        assert security["runAsNonRoot"] and f"USER {security['runAsUser']}:" in DOCKERFILE
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["resources"]["limits"]["memory"]
    assert {container_of(each)["args"][0] for each in of_kind("Deployment")} == ROLES


def test_ports_probes_and_selectors_lead_somewhere():
    for deployment in of_kind("Deployment"):
        container = container_of(deployment)
        ports = ports_of(container["args"])
        assert {port["name"]: port["containerPort"] for port in container["ports"]} == ports
        for probe, path in {"startup": "/healthz", "liveness": "/healthz", "readiness": "/readyz"}.items():
            request = container[f"{probe}Probe"]["httpGet"]
            assert request["path"] == path
            assert request["port"] in (ports if container["args"][0] == "serve" else ["metrics"])
        assert selected_by(deployment["spec"]["selector"]["matchLabels"]) is deployment
    for each in of_kind("Service", "PodDisruptionBudget"):
        selector = each["spec"]["selector"]
        deployment = selected_by(selector.get("matchLabels", selector))
        assert deployment["metadata"]["name"] == each["metadata"]["name"]
        for port in each["spec"].get("ports", []):
            assert port["targetPort"] in ports_of(container_of(deployment)["args"])


def test_only_hooks_are_exposed_and_proxies_let_every_body_through():
    (ingress,) = of_kind("Ingress")
    (path,) = [path for rule in ingress["spec"]["rules"] for path in rule["http"]["paths"]]
    assert path["path"] == "/hooks"
    assert path["backend"]["service"] == {"name": "ackfirst-serve", "port": {"name": "http"}}
    nginx = (DEPLOY / "nginx.conf").read_text()
    in_nginx, in_ingress = re.findall(r"body.size'?:? '?(\d+)m", nginx + str(ingress))
    assert min(int(in_nginx), int(in_ingress)) * 2**20 >= max(preset.max_body for preset in PRESETS.values())
    assert int(re.search(r"keepalive_timeout (\d+)s", nginx)[1]) < DEFAULTS.ingress.keep_alive


def test_grace_periods_cover_the_drain():
    workers = pod_of(selected_by({"app.kubernetes.io/component": "work"}))["spec"]
    assert workers["terminationGracePeriodSeconds"] >= DEFAULTS.worker.drain + 15
    assert int(COMPOSE["work"]["stop_grace_period"].removesuffix("s")) >= DEFAULTS.worker.drain + 15


def test_compose_runs_every_role_on_the_ports_that_it_names():
    assert COMPOSE.keys() == ROLES | {"postgres", "rabbitmq", "migrate"}
    assert parse(COMPOSE["migrate"]["command"]) == {}
    for role in ROLES:
        service, ports = COMPOSE[role], ports_of(COMPOSE[role]["command"])
        assert service["command"][0] == role
        assert f":{ports.pop('metrics')}/readyz" in service["healthcheck"]["test"][-1]
        assert service.get("ports", []) == [f"127.0.0.1:{port}:{port}" for port in ports.values()]


def test_the_dockerfile_copies_what_exists_and_runs_a_real_command():
    copied = {
        name for line in re.findall(r"(?m)^COPY (?!--from)(.*) \S+$", DOCKERFILE) for name in line.split()
    }
    allowed = set(re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text()))
    assert {name for name in copied if not name.startswith("--")} == allowed
    assert all((ROOT / name).exists() for name in allowed)
    assert ports_of(json.loads(re.search(r"(?m)^CMD (.*)", DOCKERFILE)[1]))
    used = {port for role in ROLES for port in ports_of(COMPOSE[role]["command"]).values()}
    assert set(map(int, re.search(r"(?m)^EXPOSE (.*)", DOCKERFILE)[1].split())) == used


def test_the_example_environment_has_just_the_variables_that_are_read():
    example = set(re.findall(r"(?m)^(\w+)=$", (DEPLOY / "example.env").read_text()))
    filled_in = (ROOT / "gateway.toml").read_text() + (ROOT / "compose.yaml").read_text()
    own = {name for name in example if name.startswith("GATEWAY_")}
    assert example - own == set(re.findall(r"\$\{(\w+)", filled_in))
    source = "".join(path.read_text() for path in (ROOT / "gateway").rglob("*.py"))
    named = own | set(re.findall(r"GATEWAY_\w+", f"{COMPOSE} {BASE} {SCALER_LOGIN} {DOCKERFILE}"))
    assert all(f'"{name}"' in source for name in named)


def test_commands_in_alerts_and_in_the_manual_exist():
    text = (MONITORING / "rules.yaml").read_text() + (ROOT / "docs/deployment.md").read_text()
    lines = re.findall(r"(?m)(?:`|^|-- )gateway ([a-z][^`\n#]*)", re.sub(r"\{\{.*?}}", "NAME", text))
    assert len(lines) > 8
    for line in lines:
        parse(shlex.split(line))


def promtool(*arguments):
    result = subprocess.run([PROMTOOL.require(), *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_rule_fires_when_it_should():
    promtool("check", "rules", MONITORING / "rules.yaml")
    promtool("test", "rules", MONITORING / "rules.test.yaml")
    tested = re.findall(r'alertname="(\w+)"', (MONITORING / "rules.test.yaml").read_text())
    assert set(tested) == set(re.findall(r"alert: (\w+)", (MONITORING / "rules.yaml").read_text()))


def test_rules_and_dashboard_ask_for_metrics_and_labels_that_exist(tmp_path):
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [
        target["expr"].replace("$__rate_interval", "1m") for each in panels for target in each["targets"]
    ]
    as_rules = {
        "groups": [{"name": "all", "rules": [{"record": f"q{n}", "expr": q} for n, q in enumerate(queries)]}]
    }
    (tmp_path / "panels.yaml").write_text(yaml.safe_dump(as_rules))
    promtool("check", "rules", tmp_path / "panels.yaml")

    suffixes = {"counter": "_total", "histogram": "_bucket", "gauge": ""}
    labels = {"up": set(), "process_resident_memory_bytes": set()}
    for metric in vars(metrics).values():
        if isinstance(metric, MetricWrapperBase):
            labels[metric._name + suffixes[metric._type]] = set(metric._labelnames)
    queries += [rule["expr"] for rule in documents(MONITORING / "rules.yaml")[0]["groups"][0]["rules"]]
    for query in queries:
        names = set(re.findall(r"\b(?:gateway_\w+|process_\w+|up)\b", query))
        assert names and names <= labels.keys(), query
        used = re.findall(r'(\w+)=~?"', query) + " ".join(re.findall(r"by \((.*?)\)", query)).split()
        known = {"namespace", "job", "role", "le"}.union(*(labels[name] for name in names))
        assert {label.rstrip(",") for label in used} <= known, query


async def test_keda_counts_running_and_due_jobs_and_no_others(database_url):
    (trigger,) = SCALER["spec"]["triggers"]
    assert trigger["authenticationRef"]["name"] == SCALER_LOGIN["metadata"]["name"]
    workers = selected_by({"app.kubernetes.io/component": "work"})
    assert SCALER["spec"]["scaleTargetRef"]["name"] == workers["metadata"]["name"]
    assert (
        int(trigger["metadata"]["targetQueryValue"]) == ConsumerSettings.model_fields["concurrency"].default
    )
    async with connect(database_url) as db:
        query = trigger["metadata"]["query"]
        assert await db.fetchval(query) == 0
        # One job runs and one is due. The others are delayed, behind a key, paused or ended.
        dump = max(RELEASES.glob("*/database.sql")).read_text("utf-8")
        await db.execute(f"DROP SCHEMA gateway CASCADE; {dump}")
        assert await db.fetchval(query) == 2
        await db.execute("UPDATE gateway.pauses SET consumer = 'fulfil'")
        assert await db.fetchval(query) == 1
        await db.execute("INSERT INTO gateway.pauses VALUES ('held')")
        assert await db.fetchval(query) == 1  # the busy worker stays
        await db.execute("DELETE FROM gateway.jobs WHERE state = 'running'")
        assert await db.fetchval(query) == 0
