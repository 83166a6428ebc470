//go:build !wasip1

package host

import (
	"fmt"
	"os"

	"wasm-apiserver.io/sdk/internal/contract"
)

// Fake stands in for the server.
type Fake interface {
	Guard(name string)
	List(source contract.Resource, query Query) ([][]byte, error)
	Get(source contract.Resource, namespace, name string) ([]byte, error)
	Readable() []Served
	CallAPI(request Message) Message
	CheckAccess(actions []Action) []bool
}

// Current is set by package plugintest.
var Current Fake

func fake() Fake {
	if Current == nil {
		panic("there is no server outside a plugin: in a test, call plugintest.NewHost first")
	}
	return Current
}

func Config() []byte                  { return []byte("{}") }
func Server() []byte                  { return []byte("{}") }
func Log(_ Level, message string)     { fmt.Fprintln(os.Stderr, message) }
func Guard(name string)               { fake().Guard(name) }
func Readable() ([]Served, error)     { return fake().Readable(), nil }
func CallAPI(request Message) Message { return fake().CallAPI(request) }

func CheckAccess(actions []Action) ([]bool, error) { return fake().CheckAccess(actions), nil }

func Get(source contract.Resource, namespace, name string) ([]byte, error) {
	return fake().Get(source, namespace, name)
}

func List(source contract.Resource, query Query) ([][]byte, error) { return fake().List(source, query) }
