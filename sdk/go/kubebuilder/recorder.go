package kubebuilder

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/reference"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"wasm-apiserver.io/sdk/internal/contract"
	"wasm-apiserver.io/sdk/internal/host"
)

// As many as an outcome may have.
const mostEvents = 20

// recorder returns Events about the reconciled object with the outcome, so that the server folds their repeats. It
// writes any other at once.
type recorder struct {
	scheme *runtime.Scheme
	name   string
}

// coreRecorder is client-go's older recorder, and eventsRecorder its newer one. Each writes in its own group, which is
// the one that the project has an RBAC marker for.
type (
	coreRecorder   struct{ recorder }
	eventsRecorder struct{ recorder }
)

func (r coreRecorder) Event(object runtime.Object, eventType, reason, message string) {
	r.Eventf(object, eventType, reason, "%s", message)
}

func (r coreRecorder) Eventf(object runtime.Object, eventType, reason, format string, arguments ...any) {
	r.AnnotatedEventf(object, nil, eventType, reason, format, arguments...)
}

func (r coreRecorder) AnnotatedEventf(object runtime.Object, annotations map[string]string, eventType, reason, format string, arguments ...any) {
	event := contract.Event{Type: eventType, Reason: reason, Message: fmt.Sprintf(format, arguments...)}
	r.record(object, annotations, event, "/api/v1", func(about *corev1.ObjectReference) map[string]any {
		now := time.Now().UTC().Format(time.RFC3339)
		return map[string]any{
			"involvedObject": about, "message": event.Message, "count": 1, "firstTimestamp": now, "lastTimestamp": now,
			"source": map[string]string{"component": r.name}, "reportingComponent": r.name,
		}
	})
}

func (r eventsRecorder) Eventf(object, related runtime.Object, eventType, reason, action, format string, arguments ...any) {
	r.AnnotatedEventf(object, related, nil, eventType, reason, action, format, arguments...)
}

func (r eventsRecorder) AnnotatedEventf(object, related runtime.Object, annotations map[string]string, eventType, reason, action, format string, arguments ...any) {
	event := contract.Event{Type: eventType, Reason: reason, Message: fmt.Sprintf(format, arguments...)}
	r.record(object, annotations, event, "/apis/events.k8s.io/v1", func(about *corev1.ObjectReference) map[string]any {
		other, _ := reference.GetReference(r.scheme, related)
		return map[string]any{
			"regarding": about, "related": other, "note": event.Message, "action": action, "reportingController": r.name,
			"reportingInstance": r.name, "eventTime": time.Now().UTC().Format("2006-01-02T15:04:05.000000Z"),
		}
	})
}

func (r recorder) record(object runtime.Object, annotations map[string]string, event contract.Event, root string, fields func(*corev1.ObjectReference) map[string]any) {
	about, err := reference.GetReference(r.scheme, object)
	switch {
	case err != nil:
	case event.Type != corev1.EventTypeNormal && event.Type != corev1.EventTypeWarning:
		err = fmt.Errorf("unsupported event type %q", event.Type)
	case isReconciled(about) && annotations == nil && event.Reason != "":
		if len(current.outcome.Events) < mostEvents {
			current.outcome.Events = append(current.outcome.Events, event)
		}
	default:
		body := fields(about)
		body["type"], body["reason"] = event.Type, event.Reason
		body["metadata"] = map[string]any{"name": fmt.Sprintf("%s.%x", about.Name, time.Now().UnixNano()), "annotations": annotations}
		text, _ := json.Marshal(body)
		request := jsonReply(0, text)
		request.Method, request.Target = "POST", root+"/namespaces/"+url.PathEscape(cmp.Or(about.Namespace, "default"))+"/events"
		if reply := host.CallAPI(request); reply.Code >= 300 {
			err = errors.New(string(reply.Body))
		}
	}
	if err != nil {
		log.Log.Error(err, "an Event cannot be recorded", "reason", event.Reason, "message", event.Message)
	}
}

func isReconciled(about *corev1.ObjectReference) bool {
	return current.outcome != nil && about.Name == current.call.Name && about.Namespace == current.call.Namespace &&
		schema.FromAPIVersionAndKind(about.APIVersion, about.Kind).GroupKind() == current.controller.subject
}
