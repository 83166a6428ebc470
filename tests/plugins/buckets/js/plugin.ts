import { type Controller, http, type KubeObject, Objects, Plugin, type Request, s } from "wasm-apiserver";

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

type Blob = KubeObject & { size: number };

const call = (method: string, { namespace }: Request, rest: string, json?: Blob) =>
  http.send(method, `http://blobs.invalid/${namespace}${rest}`, { json });

const names = { group: "blobs.example.com", version: "v1", kind: "Blob", plural: "blobs" };
plugin.lets("view", ["get"], names.group, names.plural);
plugin.lets("edit", ["create", "delete"], names.group, names.plural);
plugin.serve({ ...names, schema: s.object({ size: s.integer() }), selectable: [".size"] }).computed({
  verbs: ["get", "list", "create", "patch", "delete"],
  cache: { seconds: 60 },
  watchIntervalSeconds: 1.5,
  get(request) {
    const response = call("GET", request, `/${request.name}`);
    return response.code === 404 ? undefined : response.successful().json<Blob>();
  },
  list(request, { labels, fields }) {
    const label = labels.matchExpressions[0]!;
    const found = call("GET", request, `?label=${label.key}+${label.operator}&size=${fields.size}`).json<Blob[]>();
    const reading = { verb: "get", group: "", resource: "secrets/data", namespace: request.namespace };
    const answers = request.canEach(found.map(({ metadata }) => ({ ...reading, name: metadata.name })));
    return found.filter((_, index) => answers[index]);
  },
  create: (blob, request) => call("PUT", request, `/${request.name}`, blob).successful().json<Blob>(),
  update: (blob, old, request) =>
    call("PUT", request, `/${request.name}?was=${old.size}`, blob).successful().json<Blob>(),
  delete(blob, request) {
    request.warn(`it had ${blob.size}`);
    call("DELETE", request, `/${request.name}`).successful();
  },
});
