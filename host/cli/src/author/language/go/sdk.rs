//! The Go SDK's files.

use crate::author::language::Files;

pub const SDK: [Files; 2] = [
    files!("/../../sdk/go/";
        "go.mod", "internal/abi/abi.go", "internal/contract/hooks.go", "internal/contract/manifest.go",
        "internal/contract/markers.go", "internal/guest/exports.go", "internal/guest/goroutines.go",
        "internal/guest/guest.go", "internal/guest/heap.go", "internal/guest/http.go", "internal/guest/lifecycle.go",
        "internal/guest/random.go", "internal/guest/random_apimachinery.go", "internal/guest/replies.go",
        "internal/guest/warm_up.go", "internal/host/host.go", "internal/host/imports.go",
        "internal/host/native.go", "internal/roundtrip/roundtrip.go", "kubebuilder/before_v0.19.go",
        "kubebuilder/before_v0.23.go", "kubebuilder/before_v0.25.go", "kubebuilder/cache.go",
        "kubebuilder/controller.go", "kubebuilder/informer.go", "kubebuilder/logger.go",
        "kubebuilder/manager.go", "kubebuilder/mapper.go", "kubebuilder/operator.go", "kubebuilder/recorder.go",
        "kubebuilder/runnables.go", "kubebuilder/scopes.go", "kubebuilder/since_v0.19.go",
        "kubebuilder/since_v0.21.go", "kubebuilder/since_v0.23.go", "kubebuilder/since_v0.25.go",
        "kubebuilder/transport.go", "kubebuilder/warm_up.go", "kubebuilder/webhooks.go", "plugin/access.go", "plugin/backend.go", "plugin/client.go",
        "plugin/controller.go", "plugin/decode.go", "plugin/edit.go", "plugin/errors.go", "plugin/kind.go",
        "plugin/object.go", "plugin/objects.go", "plugin/plugin.go", "plugin/policy.go", "plugin/request.go",
        "plugin/server.go", "plugin/spoke.go", "plugintest/plugintest.go", "plugintest/selectors.go",
        "tool/build.go", "tool/entry.go", "tool/go.mod", "tool/go.sum", "tool/main.go", "tool/markers.go",
        "tool/rules.go", "tool/slice.go", "tool/unsupported.go"),
    // The adapter takes its packages from the project that it is built with. With an older protobuf than this, the
    // linker keeps every exported method, and the plugin is half as big again.
    &[(
        "kubebuilder/go.mod",
        "module wasm-apiserver.io/sdk/kubebuilder\n\ngo 1.26.0\n\nrequire google.golang.org/protobuf v1.36.12\n",
    )],
];
