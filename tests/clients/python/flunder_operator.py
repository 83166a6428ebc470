"""A kopf operator that gives each Flunder a ConfigMap."""

import kopf
from kubernetes import client


@kopf.on.create("wardle.k8s.io", "v1beta1", "flunders")
def created(name: str, namespace: str, body: kopf.Body, **_: object) -> None:
    owned = {"metadata": {"name": name}}
    kopf.adopt(owned)
    client.CoreV1Api().create_namespaced_config_map(namespace, owned)
    kopf.info(body, reason="Furnished", message="It has a ConfigMap")


@kopf.on.delete("wardle.k8s.io", "v1beta1", "flunders")
def deleted(**_: object) -> None:
    """Having this handler makes kopf add and remove a finalizer."""
