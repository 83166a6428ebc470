import { type Controller, http, type KubeObject, Objects, Plugin } from "wasm-apiserver";

type Bucket = KubeObject & { spec: { url: string; keyNamespace?: string } };

const plugin = new Plugin("buckets", "0.1.0");
export default plugin;

const keys = new Objects("rbac.authorization.k8s.io", "v1", "roles");
plugin.may(["get", "create", "patch", "delete"], keys.group, keys.plural, { namespaces: ["kube-public"] });
plugin.may(["update"], keys.group, keys.plural, { names: ["photos"] });
plugin.may(["create"], "", "configmaps");

export const controller: Controller<Bucket> = {
  reconcile({ spec }, { name, generation }) {
    const response = http.send("POST", spec.url, {
      headers: { authorization: "token" },
      timeoutSeconds: 60,
      json: { name: `größe ${name}` },
    });
    try {
      response.successful();
    } catch (error) {
      const events = [{ reason: "Unregistered", type: "Warning" as const }];
      return { status: { reply: "failed" }, events, error: (error as Error).message };
    }
    const namespace = spec.keyNamespace ?? "kube-public";
    const metadata = { name, namespace, labels: { applied: "yes" } };
    const key = keys.apply({ apiVersion: "rbac.authorization.k8s.io/v1", kind: "Role", metadata });
    key.metadata.labels = { ...key.metadata.labels, updated: "yes" };
    keys.update(key);
    keys.patchIn(namespace, name, { metadata: { labels: { patched: "yes" } } });
    const events = [{ reason: "Registered", message: `generation ${generation}` }];
    return { status: { reply: response.text() }, events, requeueAfterSeconds: 90 };
  },
  finalize(_, { name }) {
    const key = keys.getIn("kube-public", name);
    if (key) keys.delete(key);
    keys.deleteIn("kube-public", name);
  },
  gone({ name }) {
    new Objects("", "v1", "configmaps").create({
      metadata: { name: "last-gone", namespace: "default" },
      data: { name },
    });
  },
};

plugin.run(new Objects<Bucket>("storage.example.com", "v1", "buckets"), controller);
