import { Denied, Plugin } from "wasm-apiserver";

const plugin = new Plugin("PLUGIN-NAME", "0.1.0");
export default plugin;

plugin.enforce({
  rules: [{ group: "", resource: "configmaps", operations: ["CREATE"] }],
  validate(object, old, request) {
    // Kubernetes' own controllers make ConfigMaps too.
    if (object.metadata.labels?.team === undefined && !request.user.startsWith("system:")) {
      throw new Denied("a ConfigMap needs the label team");
    }
  },
});
