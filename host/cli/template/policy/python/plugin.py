from wasm_apiserver import Denied, Object, Plugin, Request, Rule

plugin = Plugin("PLUGIN-NAME", "0.1.0")
policy = plugin.enforce(Object, Rule("", "configmaps", ["CREATE"]))


@policy.validate
def require_team(own: Object, old: Object | None, request: Request) -> None:
    # Kubernetes' own controllers make ConfigMaps too.
    if "team" not in own["metadata"].get("labels", {}) and not request.user.startswith("system:"):
        raise Denied("a ConfigMap needs the label team")
