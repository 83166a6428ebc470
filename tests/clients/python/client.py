"""Drives the server with the Python client. It exits with an error if anything is amiss."""

from kubernetes import client, config, dynamic, watch

config.load_kube_config()
core = client.CoreV1Api()
core.create_namespaced_config_map("default", {"metadata": {"name": "py"}, "data": {"a": "1"}})
assert core.patch_namespaced_config_map("py", "default", {"data": {"b": "2"}}).data == {"a": "1", "b": "2"}
event = next(watch.Watch().stream(core.list_namespaced_config_map, "default", field_selector="metadata.name=py"))
assert event["type"] == "ADDED"

resources = dynamic.DynamicClient(client.ApiClient()).resources
alpha, beta = (resources.get(api_version=f"wardle.k8s.io/{v}", kind="Flunder") for v in ("v1alpha1", "v1beta1"))
body = {"apiVersion": alpha.group_version, "kind": "Flunder", "metadata": {"name": "py"}, "spec": {"reference": "x"}}
alpha.create(body, namespace="default")
alpha.patch({"metadata": {"name": "py", "labels": {"a": "b"}}}, namespace="default")
assert beta.get(namespace="default", label_selector="a=b").items[0].spec.flunderReference == "x"
beta.delete("py", namespace="default")
