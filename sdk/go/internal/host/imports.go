//go:build wasip1

package host

import (
	"errors"
	"math"
	"slices"
	"strings"
	"time"
	"unsafe"

	"wasm-apiserver.io/sdk/internal/abi"
	"wasm-apiserver.io/sdk/internal/contract"
)

//go:wasmimport wasm-apiserver:plugin/config@1.1.0 get
func getConfig(result unsafe.Pointer)

//go:wasmimport wasm-apiserver:plugin/config@1.1.0 server
func getServer(result unsafe.Pointer)

//go:wasmimport wasm-apiserver:plugin/log@1.1.0 write
func writeLog(level uint32, message string)

//go:wasmimport wasm-apiserver:plugin/guards@1.1.0 guard
func guard(name string)

//go:wasmimport wasm-apiserver:plugin/objects@1.1.0 get
func getObject(group, version, plural, namespace, name string, result unsafe.Pointer)

//go:wasmimport wasm-apiserver:plugin/objects@1.1.0 list
func listObjects(group, version, plural, namespace, labels, fields string, limit uint32, after string, result unsafe.Pointer)

//go:wasmimport wasm-apiserver:plugin/objects@1.1.0 readable
func readable(result unsafe.Pointer)

//go:wasmimport wasm-apiserver:plugin/access@1.1.0 check
func checkAccess(actions, count uint32, result unsafe.Pointer)

//go:wasmimport wasm-apiserver:plugin/client@1.1.0 send
func sendToAPI(method, path string, headers, headerCount, body, bodySize uint32, result unsafe.Pointer)

//go:wasmimport wasm-apiserver:plugin/http@1.1.0 send
func sendToHost(method, url string, headers, headerCount, body, bodySize uint32, hasTimeout bool, milliseconds uint32, result unsafe.Pointer)

// Config is the operator's settings.
func Config() []byte { return abi.Import(getConfig, abi.Words.Bytes) }

// Server is the server's flags that concern plugins.
func Server() []byte { return abi.Import(getServer, abi.Words.Bytes) }

// Log writes a line.
func Log(level Level, message string) { writeLog(uint32(level), abi.Valid(message)) }

// Guard names a guard.
func Guard(name string) { guard(abi.Valid(name)) }

// read calls an import whose error is a read-error.
func read[T any](call func(unsafe.Pointer), value func(abi.Words) T) (result T, err error) {
	err = abi.Import(call, func(w abi.Words) error {
		if w.Tag() != 0 {
			return &ReadError{Cause(w[1:].Tag()), w[2:].Text()}
		}
		result = value(w[1:])
		return nil
	})
	return result, err
}

// Get is nil if there is no such object.
func Get(source contract.Resource, namespace, name string) ([]byte, error) {
	namespace, name = abi.Valid(namespace), abi.Valid(name)
	return read(func(result unsafe.Pointer) {
		getObject(source.Group, source.Version, source.Plural, namespace, name, result)
	}, abi.Words.Option)
}

// List reads every page.
func List(source contract.Resource, query Query) (all [][]byte, err error) {
	namespace, labels, fields := abi.Valid(query.Namespace), abi.Valid(query.Labels), abi.Valid(query.Fields)
	for after := ""; ; {
		wanted := uint32(max(0, query.Limit-len(all)))
		after, err = read(func(result unsafe.Pointer) {
			listObjects(source.Group, source.Version, source.Plural, namespace, labels, fields, wanted, after, result)
		}, func(page abi.Words) string {
			all = append(all, abi.ReadList(page, 2, abi.Words.Bytes)...)
			return page[2:].Text()
		})
		if err != nil || after == "" || (query.Limit > 0 && len(all) >= query.Limit) {
			return all, err
		}
	}
}

// Readable is the served resources that the plugin may read.
func Readable() ([]Served, error) {
	return read(readable, func(w abi.Words) []Served {
		return abi.ReadList(w, 9, func(w abi.Words) Served {
			return Served{contract.Resource{Group: w.Text(), Version: w[2:].Text(), Plural: w[4:].Text()}, w[8:].Tag() != 0}
		})
	})
}

// CheckAccess says whether the request's user may do each of these.
func CheckAccess(actions []Action) (answers []bool, err error) {
	told := abi.List(actions, 12, func(action Action) abi.Words {
		plural, subresource, _ := strings.Cut(action.Resource, "/")
		return slices.Concat(abi.Pair([2]string{action.Verb, action.Group}), abi.Pair([2]string{plural, subresource}),
			abi.Pair([2]string{action.Namespace, action.Name}))
	})
	err = abi.Import(func(result unsafe.Pointer) { checkAccess(told[0], told[1], result) }, func(w abi.Words) error {
		if w.Tag() != 0 {
			return &ReadError{Unavailable, w[1:].Text()}
		}
		for _, answer := range w[1:].Bytes() {
			answers = append(answers, answer != 0)
		}
		return nil
	})
	return answers, err
}

func readReply(w abi.Words) Message {
	header := func(w abi.Words) [2]string { return [2]string{w.Text(), w[2:].Text()} }
	return Message{Code: int(w[0] & 0xffff), Headers: abi.ReadList(w[1:], 4, header), Body: w[3:].Bytes()}
}

// CallAPI makes one call to Kubernetes' REST API.
func CallAPI(request Message) Message {
	method, path := abi.Valid(request.Method), abi.Valid(request.Target)
	headers, body := abi.List(request.Headers, 4, abi.Pair), abi.JSON(request.Body)
	return abi.Import(func(result unsafe.Pointer) {
		sendToAPI(method, path, headers[0], headers[1], body[0], body[1], result)
	}, readReply)
}

// CallHost makes one request to another server. With a timeout of 0, only the operator's limit holds.
func CallHost(request Message, timeout time.Duration) (reply Message, err error) {
	method, url := abi.Valid(request.Method), abi.Valid(request.Target)
	headers, body := abi.List(request.Headers, 4, abi.Pair), abi.JSON(request.Body)
	milliseconds := uint32(min(timeout.Milliseconds()+1, math.MaxUint32))
	err = abi.Import(func(result unsafe.Pointer) {
		sendToHost(method, url, headers[0], headers[1], body[0], body[1], timeout != 0, milliseconds, result)
	}, func(w abi.Words) error {
		if w.Tag() != 0 {
			return errors.New(w[2:].Text())
		}
		reply = readReply(w[1:])
		return nil
	})
	return reply, err
}
