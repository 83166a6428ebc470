//go:build wasip1

package guest

import (
	"encoding/json"
	"errors"
	"slices"
	"unsafe"

	"wasm-apiserver.io/sdk/internal/abi"
	"wasm-apiserver.io/sdk/internal/contract"
)

// The cases of a result, and of a failure.
const (
	ok, failed              = 0, 1
	invalid, denied, broken = 0, 1, 2
)

// The host checks that a whole result lies in memory, whichever case it is.
const largestResult = 7

//go:wasmimport wasm-apiserver:plugin/request@1.1.0 [method]context.facts
func facts(context uint32, result unsafe.Pointer)

//go:wasmimport wasm-apiserver:plugin/request@1.1.0 [method]context.warn
func warn(context uint32, message string)

//go:wasmimport wasm-apiserver:plugin/request@1.1.0 [method]context.follow-up
func followUp(context uint32, write string)

//go:wasmimport wasm-apiserver:plugin/request@1.1.0 [resource-drop]context
func drop(context uint32)

// A hook gives the payload of a result, or its error.
type hook func() (abi.Words, error)

func result(within func(func() error) error, run hook, failure func(error) abi.Words) abi.Words {
	var payload abi.Words
	if err := within(func() (err error) { payload, err = run(); return err }); err != nil {
		return abi.Variant(failed, failure(err))
	}
	return abi.Variant(ok, payload)
}

func reply(words abi.Words) uint32 { return slices.Grow(words, largestResult).Address() }

func asText(err error) abi.Words { return abi.Text(err.Error()) }

// asBlame is a pure hook's error, which says whether the object is at fault.
func asBlame(err error) abi.Words {
	if refusal, is := errors.AsType[*contract.Refusal](err); is && len(refusal.Fields) > 0 {
		text, _ := json.Marshal(refusal.Fields)
		return abi.JSON(text)
	}
	return asText(err)
}

func asFailure(err error) abi.Words {
	refusal, is := errors.AsType[*contract.Refusal](err)
	switch {
	case !is:
		return abi.Variant(broken, asText(err))
	case len(refusal.Fields) == 0:
		return abi.Variant(denied, append(abi.Words{uint32(refusal.Code)}, abi.Text(refusal.Message)...))
	}
	return abi.Variant(invalid, abi.List(refusal.Fields, 9, func(found contract.FieldError) abi.Words {
		value := abi.Option(nil)
		if found.Value != "" {
			value = abi.Option([]byte(found.Value))
		}
		return slices.Concat(abi.Text(found.Field), abi.Text(found.Reason), abi.Text(found.Detail), value)
	}))
}

// each runs a pure hook on a batch. Each result takes size words.
func each(objects [][]byte, size int, run func(object []byte) (abi.Words, error)) uint32 {
	return abi.List(objects, size, func(object []byte) abi.Words {
		return result(invoke, func() (abi.Words, error) { return run(object) }, asBlame)
	}).Address()
}

// serve runs a hook of a request.
func serve(context uint32, run func(*contract.Request) (abi.Words, error)) uint32 {
	var request contract.Request
	words := result(invoke, func() (abi.Words, error) {
		text := abi.Import(func(result unsafe.Pointer) { facts(context, result) }, abi.Words.Bytes)
		if err := json.Unmarshal(text, &request); err != nil {
			return nil, err
		}
		return run(&request)
	}, asFailure)
	for _, warning := range request.Warnings {
		warn(context, abi.Valid(warning))
	}
	for _, write := range request.FollowUps {
		text, _ := json.Marshal(write)
		followUp(context, string(text))
	}
	drop(context)
	return reply(words)
}

// control runs a hook of a controller, whose reply is JSON.
func control(facts []byte, run func(*contract.Call) (any, error)) uint32 {
	return reply(result(invoke, func() (abi.Words, error) {
		var call contract.Call
		if err := json.Unmarshal(facts, &call); err != nil {
			return nil, err
		}
		return encoded(run(&call))
	}, asText))
}

func encoded(value any, err error) (abi.Words, error) {
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(value)
	return abi.JSON(text), err
}

func optional(text []byte, err error) (abi.Words, error) { return abi.Option(text), err }

func required(text []byte, err error) (abi.Words, error) { return abi.JSON(text), err }
