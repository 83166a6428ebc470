package main

import (
	"context"
	"encoding/json"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	strictjson "sigs.k8s.io/json"

	"wasm-apiserver.io/sdk/internal/contract"
)

var (
	scheme       = legacyscheme.Scheme
	fromProtobuf = protobuf.NewSerializer(scheme, scheme)
)

func decodeProtobuf(body []byte) ([]byte, error) {
	object, named, err := fromProtobuf.Decode(body, nil, nil)
	if err != nil {
		return nil, err
	}
	return encodeAs(object, *named)
}

// decode gives the object with its defaults, in the internal version that Kubernetes' rules are written for.
func decode(text []byte) (runtime.Object, schema.GroupVersionKind, error) {
	group, version, name, _ := contract.TypeOf(text)
	named := schema.GroupVersionKind{Group: group, Version: version, Kind: name}
	object, err := decodeAs(text, named)
	return object, named, err
}

func decodeAs(text []byte, named schema.GroupVersionKind) (runtime.Object, error) {
	object, err := scheme.New(named)
	if err == nil {
		err = strictjson.UnmarshalCaseSensitivePreserveInts(text, object)
	}
	if err == nil {
		scheme.Default(object)
		object, err = scheme.UnsafeConvertToVersion(object, runtime.InternalGroupVersioner)
	}
	if err != nil {
		return nil, &contract.Refusal{Fields: []contract.FieldError{{Reason: "Unreadable", Detail: err.Error()}}}
	}
	return object, nil
}

// encode takes an object in the internal version.
func encode(object runtime.Object, version schema.GroupVersion) ([]byte, error) {
	versioned, err := scheme.UnsafeConvertToVersion(object, version)
	if err != nil {
		return nil, err
	}
	return json.Marshal(versioned)
}

func encodeAs(versioned any, named schema.GroupVersionKind) ([]byte, error) {
	versioned.(runtime.Object).GetObjectKind().SetGroupVersionKind(named)
	return json.Marshal(versioned)
}

func applyDefaults(text []byte) ([]byte, error) {
	object, named, err := decode(text)
	if err != nil {
		return nil, err
	}
	return encode(object, named.GroupVersion())
}

func convert(text []byte, apiVersion string) ([]byte, error) {
	object, _, err := decode(text)
	if err != nil {
		return nil, err
	}
	return encode(object, must(schema.ParseGroupVersion(apiVersion)))
}

func cells(text []byte) ([]byte, error) {
	object, named, err := decode(text)
	if err != nil {
		return nil, err
	}
	table, err := findKind(named.Group, named.Kind).store.ConvertToTable(context.Background(), object, nil)
	if err != nil {
		return nil, err
	}
	row := map[string]any{}
	for index, cell := range table.Rows[0].Cells {
		row[table.ColumnDefinitions[index].Name] = cell
	}
	return json.Marshal(row)
}

// refusal makes the client get an error just as Kubernetes words it.
func refusal(err error) error {
	if _, isRefusal := errors.AsType[*contract.Refusal](err); err == nil || isRefusal {
		return err
	}
	status := metav1.Status{Code: 500, Message: err.Error()}
	if known, isKnown := err.(apierrors.APIStatus); isKnown {
		status = known.Status()
	}
	return &contract.Refusal{Code: int(status.Code), Message: string(must(json.Marshal(status)))}
}
