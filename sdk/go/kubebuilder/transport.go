package kubebuilder

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"wasm-apiserver.io/sdk/internal/contract"
	"wasm-apiserver.io/sdk/internal/host"
)

var errSettingUp = errors.New("a plugin is set up while it is built, when there is no server to call: make the call in Reconcile, or in a runnable that ends")

func callAPI(request *http.Request, message host.Message) (host.Message, error) {
	message.Target = request.URL.RequestURI()
	switch {
	case current.isWarmingUp:
		return jsonReply(http.StatusOK, message.Body), nil
	case !current.isAwake:
		return host.Message{}, errSettingUp
	case current.controller != nil || message.Method != http.MethodGet:
		return host.CallAPI(message), nil
	}
	// A webhook may not use the client, but it may read.
	body, err := read(request)
	if failure, is := errors.AsType[*apierrors.StatusError](err); is {
		failure.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		body, err = json.Marshal(failure.ErrStatus)
		return jsonReply(int(failure.ErrStatus.Code), body), err
	}
	return jsonReply(http.StatusOK, body), err
}

func jsonReply(code int, body []byte) host.Message {
	return host.Message{Code: code, Headers: [][2]string{{"content-type", "application/json"}}, Body: body}
}

// read answers a get or a list.
func read(request *http.Request) ([]byte, error) {
	path := strings.Replace(request.URL.Path, "/api/", "/apis//", 1)
	if strings.HasPrefix(request.URL.Path, "/apis/") {
		path = request.URL.Path
	}
	// After "", "apis", the group and the version.
	all := strings.Split(path, "/")
	steps, namespace := all[min(4, len(all)):], ""
	if len(steps) > 2 && steps[0] == "namespaces" {
		steps, namespace = steps[2:], steps[1]
	}
	if len(steps) == 0 || len(steps) > 2 {
		return nil, errors.New("a webhook can get and list objects, and make no other call")
	}
	source := contract.Resource{Group: all[2], Version: all[3], Plural: steps[0]}
	if len(steps) == 2 {
		return getObject(source, namespace, steps[1])
	}
	query := request.URL.Query()
	items, err := host.List(source, host.Query{Namespace: namespace, Labels: query.Get("labelSelector"), Fields: query.Get("fieldSelector")})
	return listOf(schema.GroupVersionKind{}, items), asStatus(err, source, "")
}

func getObject(source contract.Resource, namespace, name string) ([]byte, error) {
	text, err := host.Get(source, namespace, name)
	// The host refuses a get that lacks a namespace, where an informer's cache just finds nothing.
	if (err == nil && text == nil) || errors.Is(err, host.Invalid) {
		return nil, apierrors.NewNotFound(schema.GroupResource{Group: source.Group, Resource: source.Plural}, name)
	}
	return text, asStatus(err, source, name)
}

func listOf(kind schema.GroupVersionKind, items [][]byte) []byte {
	return fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"items":[%s]}`, kind.GroupVersion().String(), kind.Kind, bytes.Join(items, []byte(",")))
}

func asStatus(err error, source contract.Resource, name string) error {
	resource := schema.GroupResource{Group: source.Group, Resource: source.Plural}
	switch {
	case errors.Is(err, host.Forbidden):
		return apierrors.NewForbidden(resource, name, err)
	case errors.Is(err, host.Invalid):
		return apierrors.NewBadRequest(err.Error())
	case errors.Is(err, host.Unavailable):
		current.failedRead = err
		return apierrors.NewServiceUnavailable(err.Error())
	}
	return err
}
