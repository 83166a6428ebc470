apiVersion: v2
name: wasm-apiserver
description: Adds APIs and admission policies to a cluster, as WebAssembly plugins
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
