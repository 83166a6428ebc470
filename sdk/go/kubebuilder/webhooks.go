package kubebuilder

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	admissionv1 "k8s.io/api/admission/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"wasm-apiserver.io/sdk/internal/contract"
)

const conversionPath = "/convert"

// webhookServer only keeps the handlers.
type webhookServer struct {
	webhook.Server
	handlers map[string]http.Handler
	mux      *http.ServeMux
}

func newWebhookServer() *webhookServer {
	return &webhookServer{handlers: map[string]http.Handler{}, mux: http.NewServeMux()}
}

func (s *webhookServer) Register(path string, handler http.Handler) {
	s.mux.Handle(path, handler)
	s.handlers[path] = handler
}

func (s *webhookServer) WebhookMux() *http.ServeMux      { return s.mux }
func (s *webhookServer) StartedChecker() healthz.Checker { return healthz.Ping }

type responseBuffer struct {
	bytes.Buffer
	header http.Header
}

func (b *responseBuffer) Header() http.Header { return b.header }
func (b *responseBuffer) WriteHeader(int)     {}

// post sends a review to a handler, as kube-apiserver would.
func post(handler http.Handler, path string, review []byte, reply any) error {
	request, err := http.NewRequest(http.MethodPost, path, bytes.NewReader(review))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", runtime.ContentTypeJSON)
	response := &responseBuffer{header: http.Header{}}
	handler.ServeHTTP(response, request)
	if err := json.Unmarshal(response.Bytes(), reply); err != nil {
		return fmt.Errorf("the webhook at %s gave no review: %w", path, err)
	}
	return nil
}

func admissionRequest(facts *contract.Request, object, old []byte) admissionv1.AdmissionRequest {
	kind := metav1.GroupVersionKind{Group: facts.Group, Version: facts.Version, Kind: facts.Kind}
	if facts.Subresource == "scale" {
		kind = metav1.GroupVersionKind{Group: "autoscaling", Version: "v1", Kind: "Scale"}
	}
	resource := metav1.GroupVersionResource{Group: facts.Group, Version: facts.Version, Resource: facts.Plural}
	user := authenticationv1.UserInfo{Username: facts.User, UID: facts.UserUID, Groups: facts.Groups, Extra: map[string]authenticationv1.ExtraValue{}}
	for key, values := range facts.Extra {
		user.Extra[key] = values
	}
	return admissionv1.AdmissionRequest{
		UID: uuid.NewUUID(), Kind: kind, Resource: resource, SubResource: facts.Subresource,
		RequestKind: &kind, RequestResource: &resource, RequestSubResource: facts.Subresource,
		Name: facts.Name, Namespace: facts.Namespace, Operation: admissionv1.Operation(facts.Operation), UserInfo: user,
		Object: runtime.RawExtension{Raw: object}, OldObject: runtime.RawExtension{Raw: old}, DryRun: &facts.DryRun,
	}
}

func ask(handler http.Handler, path string, request admissionv1.AdmissionRequest) (*admissionv1.AdmissionResponse, error) {
	// The usual handler can do without a review, which would cost as much again.
	if usual, is := handler.(*admission.Webhook); is && usual.WithContextFunc == nil {
		response := usual.Handle(context.Background(), admission.Request{AdmissionRequest: request})
		return &response.AdmissionResponse, nil
	}
	text, err := json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}, Request: &request,
	})
	reply := admissionv1.AdmissionReview{Response: &admissionv1.AdmissionResponse{}}
	err = errors.Join(err, post(handler, path, text, &reply))
	return reply.Response, err
}

// admit returns the object as a webhook has changed it, or nil.
func admit(handler http.Handler, path string, facts *contract.Request, object, old []byte) ([]byte, error) {
	response, err := ask(handler, path, admissionRequest(facts, object, old))
	if err != nil {
		return nil, err
	}
	facts.Warnings = response.Warnings
	if !response.Allowed {
		return nil, refusal(cmp.Or(response.Result, &metav1.Status{}))
	}
	if len(response.Patch) == 0 || object == nil {
		return nil, nil
	}
	patch, err := jsonpatch.DecodePatch(response.Patch)
	if err != nil {
		return nil, err
	}
	return patch.Apply(object)
}

func refusal(status *metav1.Status) error {
	message := cmp.Or(status.Message, string(status.Reason), "no reason was given")
	// Even a 500 is a verdict, which no failure policy may set aside.
	if status.Code != http.StatusUnprocessableEntity || status.Details == nil || len(status.Details.Causes) == 0 {
		return &contract.Refusal{Code: int(max(status.Code, http.StatusBadRequest)), Message: message}
	}
	found := &contract.Refusal{}
	for _, cause := range status.Details.Causes {
		// The server begins the message with the cause's type again.
		detail := cause.Message
		if start, rest, _ := strings.Cut(detail, ": "); strings.HasPrefix(string(cause.Type), "FieldValue") && start == field.ErrorType(cause.Type).String() {
			detail = rest
		}
		found.Fields = append(found.Fields, contract.FieldError{Field: cause.Field, Reason: string(cause.Type), Detail: detail})
	}
	return found
}

type conversionReply struct {
	Response struct {
		ConvertedObjects []json.RawMessage `json:"convertedObjects"`
		Result           metav1.Status     `json:"result"`
	} `json:"response"`
}

func (s *webhookServer) convert(object []byte, apiVersion string) ([]byte, error) {
	const review = `{"apiVersion":"apiextensions.k8s.io/v1","kind":"ConversionReview","request":{"desiredAPIVersion":%q,"objects":[%s]}}`
	var reply conversionReply
	if err := post(s.handlers[conversionPath], conversionPath, fmt.Appendf(nil, review, apiVersion, object), &reply); err != nil {
		return nil, err
	}
	if len(reply.Response.ConvertedObjects) != 1 {
		return nil, errors.New(reply.Response.Result.Message)
	}
	return reply.Response.ConvertedObjects[0], nil
}

// relabel is the conversion of a CRD that has no webhook.
func relabel(object []byte, apiVersion string) ([]byte, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(object, &fields); err != nil {
		return nil, err
	}
	fields["apiVersion"], _ = json.Marshal(apiVersion)
	return json.Marshal(fields)
}
