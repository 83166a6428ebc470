//go:build wasip1

package guest

import (
	"wasm-apiserver.io/sdk/internal/abi"
	"wasm-apiserver.io/sdk/internal/contract"
)

// A string arrives as its address and its size, and an option as a tag and then those.

func two(first, second abi.Words) (left, right []byte) {
	abi.Arguments(func() { left, right = first.Option(), second.Option() })
	return left, right
}

func batch(address, count uint32) (objects [][]byte) {
	abi.Arguments(func() { objects = abi.ReadList(abi.Words{address, count}, 2, abi.Words.Bytes) })
	return objects
}

//go:wasmexport start
func exportStart(address, size uint32) uint32 {
	input, _ := two(abi.Words{1, address, size}, abi.Words{0})
	return reply(result(Protect, func() (abi.Words, error) { return nil, start(input) }, asText))
}

//go:wasmexport check
func exportCheck(_, _ uint32) uint32 {
	return reply(result(Protect, func() (abi.Words, error) {
		found, err := hooks.Check()
		return abi.List(append(warnings, found...), 2, abi.Text), err
	}, asText))
}

//go:wasmexport wasm-apiserver:plugin/manifest@1.1.0#describe
func describe() uint32 {
	return reply(result(invoke, func() (abi.Words, error) { return encoded(hooks.Describe()) }, asText))
}

//go:wasmexport wasm-apiserver:plugin/defaults@1.1.0#apply
func applyDefaults(address, count uint32) uint32 {
	return each(batch(address, count), 4, func(object []byte) (abi.Words, error) { return optional(hooks.Default(object)) })
}

//go:wasmexport wasm-apiserver:plugin/conversion@1.1.0#convert
func convert(address, count, versionAddress, versionSize uint32) uint32 {
	var objects [][]byte
	var apiVersion string
	abi.Arguments(func() {
		objects = abi.ReadList(abi.Words{address, count}, 2, abi.Words.Bytes)
		apiVersion = abi.Words{versionAddress, versionSize}.Text()
	})
	return each(objects, 3, func(object []byte) (abi.Words, error) { return required(hooks.Convert(object, apiVersion)) })
}

//go:wasmexport wasm-apiserver:plugin/columns@1.1.0#cells
func cells(address, count uint32) uint32 {
	return each(batch(address, count), 3, func(object []byte) (abi.Words, error) { return required(hooks.Cells(object)) })
}

//go:wasmexport wasm-apiserver:plugin/columns@1.1.0#fields
func fields(address, count uint32) uint32 {
	return each(batch(address, count), 3, func(object []byte) (abi.Words, error) {
		pairs, err := hooks.Fields(object)
		return abi.List(pairs, 4, abi.Pair), err
	})
}

//go:wasmexport wasm-apiserver:plugin/strategy@1.1.0#prepare
func prepare(context, address, size, hasOld, oldAddress, oldSize uint32) uint32 {
	object, old := two(abi.Words{1, address, size}, abi.Words{hasOld, oldAddress, oldSize})
	return serve(context, func(r *contract.Request) (abi.Words, error) { return optional(hooks.Prepare(r, object, old)) })
}

//go:wasmexport wasm-apiserver:plugin/strategy@1.1.0#validate
func validate(context, address, size, hasOld, oldAddress, oldSize uint32) uint32 {
	object, old := two(abi.Words{1, address, size}, abi.Words{hasOld, oldAddress, oldSize})
	return serve(context, func(r *contract.Request) (abi.Words, error) { return nil, hooks.Validate(r, object, old) })
}

//go:wasmexport wasm-apiserver:plugin/strategy@1.1.0#validate-delete
func validateDelete(context, address, size uint32) uint32 {
	object, _ := two(abi.Words{1, address, size}, abi.Words{0})
	return serve(context, func(r *contract.Request) (abi.Words, error) { return nil, hooks.ValidateDelete(r, object) })
}

//go:wasmexport wasm-apiserver:plugin/admission@1.1.0#mutate
func mutate(context, address, size, hasOld, oldAddress, oldSize uint32) uint32 {
	object, old := two(abi.Words{1, address, size}, abi.Words{hasOld, oldAddress, oldSize})
	return serve(context, func(r *contract.Request) (abi.Words, error) { return optional(hooks.Mutate(r, object, old)) })
}

//go:wasmexport wasm-apiserver:plugin/admission@1.1.0#validate
func admit(context, hasObject, address, size, hasOld, oldAddress, oldSize uint32) uint32 {
	object, old := two(abi.Words{hasObject, address, size}, abi.Words{hasOld, oldAddress, oldSize})
	return serve(context, func(r *contract.Request) (abi.Words, error) { return nil, hooks.Admit(r, object, old) })
}

//go:wasmexport wasm-apiserver:plugin/subresources@1.1.0#handle
func handle(context, address, size, hasBody, bodyAddress, bodySize uint32) uint32 {
	object, body := two(abi.Words{1, address, size}, abi.Words{hasBody, bodyAddress, bodySize})
	return serve(context, func(r *contract.Request) (abi.Words, error) {
		answer, changed, err := hooks.Subresource(r, object, body)
		return append(abi.Option(answer), abi.Option(changed)...), err
	})
}

//go:wasmexport wasm-apiserver:plugin/codec@1.1.0#decode
func decode(address, size uint32) uint32 {
	body, _ := two(abi.Words{1, address, size}, abi.Words{0})
	return reply(result(invoke, func() (abi.Words, error) { return required(hooks.Decode(body)) }, asText))
}

//go:wasmexport wasm-apiserver:plugin/deletion@1.1.0#terms
func deletionTerms(context, address, size, optionsAddress, optionsSize uint32) uint32 {
	object, options := two(abi.Words{1, address, size}, abi.Words{1, optionsAddress, optionsSize})
	return serve(context, func(r *contract.Request) (abi.Words, error) { return encoded(hooks.DeletionTerms(r, object, options)) })
}

//go:wasmexport wasm-apiserver:plugin/controller@1.1.0#reconcile
func reconcile(callAddress, callSize, hasObject, address, size uint32) uint32 {
	facts, object := two(abi.Words{1, callAddress, callSize}, abi.Words{hasObject, address, size})
	return control(facts, func(call *contract.Call) (any, error) { return hooks.Reconcile(call, object, false) })
}

//go:wasmexport wasm-apiserver:plugin/controller@1.1.0#finalize
func finalize(callAddress, callSize, address, size uint32) uint32 {
	facts, object := two(abi.Words{1, callAddress, callSize}, abi.Words{1, address, size})
	return control(facts, func(call *contract.Call) (any, error) { return hooks.Reconcile(call, object, true) })
}

type requestsReply struct {
	Requests []contract.ReconcileRequest `json:"requests"`
}

//go:wasmexport wasm-apiserver:plugin/watches@1.1.0#requests
func requests(callAddress, callSize, address, count uint32) uint32 {
	var facts []byte
	var changes []contract.Change
	abi.Arguments(func() {
		facts = abi.Words{callAddress, callSize}.Bytes()
		changes = abi.ReadList(abi.Words{address, count}, 8, func(w abi.Words) contract.Change {
			return contract.Change{Watch: int(w[0]), Old: w[1:].Option(), New: w[4:].Option(), IsInitial: w[7:].Tag() != 0}
		})
	})
	return control(facts, func(call *contract.Call) (any, error) {
		requested, err := hooks.Requests(call, changes)
		return requestsReply{requested}, err
	})
}

// compute runs a backend's hook, and has layOut make the result of its objects.
func compute(hook string, context uint32, first, second abi.Words, layOut func([][]byte) abi.Words) uint32 {
	left, right := two(first, second)
	return serve(context, func(r *contract.Request) (abi.Words, error) {
		objects, err := hooks.Backend(hook, r, left, right)
		if err != nil {
			return nil, err
		}
		return layOut(objects), nil
	})
}

func only(objects [][]byte) abi.Words { return abi.JSON(objects[0]) }

//go:wasmexport wasm-apiserver:plugin/backend@1.1.0#get
func backendGet(context uint32) uint32 {
	return compute("get", context, abi.Words{0}, abi.Words{0}, func(objects [][]byte) abi.Words { return abi.Option(append(objects, nil)[0]) })
}

//go:wasmexport wasm-apiserver:plugin/backend@1.1.0#list
func backendList(context, address, size uint32) uint32 {
	return compute("list", context, abi.Words{1, address, size}, abi.Words{0}, func(objects [][]byte) abi.Words { return abi.List(objects, 2, abi.JSON) })
}

//go:wasmexport wasm-apiserver:plugin/backend@1.1.0#create
func backendCreate(context, address, size uint32) uint32 {
	return compute("create", context, abi.Words{1, address, size}, abi.Words{0}, only)
}

//go:wasmexport wasm-apiserver:plugin/backend@1.1.0#update
func backendUpdate(context, address, size, oldAddress, oldSize uint32) uint32 {
	return compute("update", context, abi.Words{1, address, size}, abi.Words{1, oldAddress, oldSize}, only)
}

//go:wasmexport wasm-apiserver:plugin/backend@1.1.0#delete
func backendDelete(context, address, size uint32) uint32 {
	return compute("delete", context, abi.Words{1, address, size}, abi.Words{0}, func([][]byte) abi.Words { return nil })
}
