"""The manifests, against Kubernetes' published schemas and our own command and settings."""

import kubernetes_validate
import pytest
import typer.main
import yaml
from processes import ROLES, ROOT

from liveforest.clients.cli.commands import app
from liveforest.settings import Settings

MANIFESTS = list(yaml.safe_load_all((ROOT / "deploy/kubernetes.yml").read_text()))
PODS = [each["spec"]["template"] for each in MANIFESTS if each["kind"] == "Deployment"]


def validate(manifest):
    kubernetes_validate.validate(manifest, kubernetes_validate.utils.latest_version(), strict=True)


def test_each_fits_its_schema_and_a_slip_would_not():
    for manifest in MANIFESTS:
        validate(manifest)
    with pytest.raises(kubernetes_validate.ValidationError):
        validate(MANIFESTS[-1] | {"spec": MANIFESTS[-1]["spec"] | {"replica": 1}})


def test_each_role_runs_with_a_command_and_settings_that_exist():
    assert [pod["metadata"]["labels"]["role"] for pod in PODS] == list(ROLES)
    names = list(MANIFESTS[0]["data"])
    for (container,) in (pod["spec"]["containers"] for pod in PODS):
        _, command, *arguments = container["command"]
        typer.main.get_command(app).commands[command].make_context(command, arguments)
        names += [variable["name"] for variable in container.get("env", ())]
    assert {name.removeprefix("LIVEFOREST_").lower() for name in names} <= Settings.model_fields.keys()
