module wasm-apiserver.io/sdk/gadgets

go 1.26.0

require wasm-apiserver.io/sdk v0.0.0

replace wasm-apiserver.io/sdk => ./.build/sdk
