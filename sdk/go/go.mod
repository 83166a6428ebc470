module wasm-apiserver.io/sdk

go 1.26.0
