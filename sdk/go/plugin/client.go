package plugin

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"

	"wasm-apiserver.io/sdk/internal/host"
)

const jsonType = "application/json"

// APIError is the server's refusal of a call.
type APIError struct {
	// Code is the HTTP status.
	Code int
	// Reason is such as "NotFound" or "AlreadyExists".
	Reason  string
	Message string
}

func (e *APIError) Error() string { return e.Message }

// Send makes any call to Kubernetes' REST API, within the plugin's grants, and returns the reply's body. The path may have
// a query. Only a controller or a backend may call it, or the methods of [Objects] that write.
func Send(method, path, contentType string, body []byte) ([]byte, error) {
	reply := host.CallAPI(host.Message{Method: method, Target: path, Headers: [][2]string{{"content-type", contentType}}, Body: body})
	if reply.Code < 300 {
		return reply.Body, nil
	}
	failure := &APIError{Message: string(reply.Body)}
	_ = json.Unmarshal(reply.Body, failure)
	failure.Code = reply.Code
	return nil, failure
}

// path keeps each name from a user to one step. With no names, it is the collection's.
func (o Objects[T]) path(namespace string, names ...string) (string, error) {
	steps := append([]string{o.Plural}, names...)
	if namespace != "" {
		steps = append([]string{"namespaces", namespace}, steps...)
	}
	path := "/apis/" + o.Group + "/" + o.Version
	if o.Group == "" {
		path = "/api/" + o.Version
	}
	for _, step := range steps {
		if step == "" || strings.Contains(step, "/") {
			return "", &APIError{400, "BadRequest", fmt.Sprintf("%q is not a name", step)}
		}
		path += "/" + url.PathEscape(step)
	}
	return path, nil
}

// write sends an object to the path that locate gives for it.
func (o Objects[T]) write(method, contentType string, object any, locate func(identity) (string, error)) (*T, error) {
	body, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	path, err := locate(identityOf(body))
	if err != nil {
		return nil, err
	}
	if body, err = Send(method, path, contentType, body); err != nil {
		return nil, err
	}
	return decodeOther[T](body)
}

// Create makes an object, and returns it as it then stands. It fails with a 409 if the name is taken. What lies in the
// reconciled object's own namespace is better returned as a child.
func (o Objects[T]) Create(object *T) (*T, error) {
	return o.write("POST", jsonType, object, func(own identity) (string, error) { return o.path(own.Namespace) })
}

// Update replaces an object, so it drops the fields that T lacks. It fails with a 409 if the object has changed since it
// was read.
func (o Objects[T]) Update(object *T) (*T, error) {
	return o.write("PUT", jsonType, object, func(own identity) (string, error) { return o.path(own.Namespace, own.Name) })
}

// Apply is server-side apply, with force. It creates the object, or changes it, whoever made it. The object needs its
// apiVersion and kind.
func (o Objects[T]) Apply(object *T) (*T, error) {
	return o.write("PATCH", "application/apply-patch+yaml", object, func(own identity) (string, error) {
		path, err := o.path(own.Namespace, own.Name)
		return path + "?force=true", err
	})
}

// Patch sends a JSON merge patch.
func (o Objects[T]) Patch(namespace, name string, patch any) (*T, error) {
	return o.write("PATCH", "application/merge-patch+json", patch, func(identity) (string, error) { return o.path(namespace, name) })
}

// Delete deletes an object that has been read. It fails with a 409 if that has changed since, and not if it has gone.
func (o Objects[T]) Delete(object *T) error {
	text, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return o.delete(identityOf(text))
}

// DeleteIn deletes whatever has this name, if anything has.
func (o Objects[T]) DeleteIn(namespace, name string) error {
	return o.delete(identity{Namespace: namespace, Name: name})
}

func (o Objects[T]) delete(own identity) error {
	path, err := o.path(own.Namespace, own.Name)
	if err != nil {
		return err
	}
	options := map[string]any{"propagationPolicy": "Background"}
	if own.ResourceVersion != "" {
		options["preconditions"] = map[string]string{"resourceVersion": own.ResourceVersion}
	}
	body, _ := json.Marshal(options)
	if _, err = Send("DELETE", path, jsonType, body); CodeOf(err) == 404 {
		return nil
	}
	return err
}
