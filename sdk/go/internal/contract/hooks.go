package contract

import (
	"bytes"
	"encoding/json"
	"strings"
	"time"
)

// Hooks are a plugin, on JSON. The host calls only those that the manifest declares. A nil object stands for none,
// and as a result for no change.
type Hooks struct {
	// Start runs once, while the plugin is built, after its main function.
	Start func(markers *Markers) error
	// Check runs once too, and nothing that it does is kept. It returns warnings.
	Check func() ([]string, error)
	// Wake runs before an instance's first call.
	Wake func() error

	Describe       func() (*Manifest, error)
	Default        func(object []byte) ([]byte, error)
	Convert        func(object []byte, apiVersion string) ([]byte, error)
	Cells          func(object []byte) ([]byte, error)
	Fields         func(object []byte) ([][2]string, error)
	Prepare        func(request *Request, object, old []byte) ([]byte, error)
	Validate       func(request *Request, object, old []byte) error
	ValidateDelete func(request *Request, object []byte) error
	Mutate         func(request *Request, object, old []byte) ([]byte, error)
	Admit          func(request *Request, object, old []byte) error
	Subresource    func(request *Request, object, body []byte) (reply, changed []byte, err error)
	Decode         func(body []byte) ([]byte, error)
	DeletionTerms  func(request *Request, object, options []byte) (any, error)
	Reconcile      func(call *Call, object []byte, finalizes bool) (*Outcome, error)
	Requests       func(call *Call, changes []Change) ([]ReconcileRequest, error)
	// Backend runs the hook of that name, on its JSON arguments.
	Backend func(hook string, request *Request, first, second []byte) (objects [][]byte, err error)
}

// Selection is the objects that a list is to give.
type Selection struct {
	Labels struct {
		MatchExpressions []LabelRequirement `json:"matchExpressions"`
	} `json:"labels"`
	LabelSelector string            `json:"labelSelector"`
	Fields        map[string]string `json:"fields"`
}

type LabelRequirement struct {
	Key      string   `json:"key"`
	Operator string   `json:"operator"`
	Values   []string `json:"values"`
}

// Request is the host's facts about a request.
type Request struct {
	User        string              `json:"user"`
	UserUID     string              `json:"userUid"`
	Groups      []string            `json:"groups"`
	Extra       map[string][]string `json:"extra"`
	Verb        string              `json:"verb"`
	Operation   string              `json:"operation"`
	Group       string              `json:"group"`
	Version     string              `json:"version"`
	Plural      string              `json:"plural"`
	Kind        string              `json:"kind"`
	Subresource string              `json:"subresource"`
	Namespace   string              `json:"namespace"`
	Name        string              `json:"name"`
	DryRun      bool                `json:"dryRun"`
	Time        time.Time           `json:"time"`
	Policy      int                 `json:"policy"`

	// A hook adds these.
	Warnings  []string   `json:"-"`
	FollowUps []FollowUp `json:"-"`
}

// FollowUp is a write to one of the plugin's own resources that goes with a request.
type FollowUp struct {
	Resource
	Name   string          `json:"name"`
	Update json.RawMessage `json:"update,omitempty"`
	Delete any             `json:"delete,omitempty"`
}

// Call is the host's facts about a call to a controller.
type Call struct {
	Controller string    `json:"controller"`
	Namespace  string    `json:"namespace"`
	Name       string    `json:"name"`
	Generation int64     `json:"generation"`
	Time       time.Time `json:"time"`
	DryRun     bool      `json:"dryRun"`
	Starting   bool      `json:"starting"`
}

type Outcome struct {
	Children            []any   `json:"children,omitzero"`
	Status              any     `json:"status,omitempty"`
	Events              []Event `json:"events,omitempty"`
	RequeueAfterSeconds float64 `json:"requeueAfterSeconds,omitempty"`
	Error               string  `json:"error,omitempty"`
	IsTerminal          bool    `json:"terminal,omitempty"`
}

type Event struct {
	Type    string `json:"type,omitempty"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

type Change struct {
	Watch     int
	Old, New  []byte
	IsInitial bool
}

type ReconcileRequest struct {
	Namespace    string  `json:"namespace"`
	Name         string  `json:"name"`
	AfterSeconds float64 `json:"afterSeconds,omitempty"`
}

// Refusal is a verdict. Any other error says that the hook is broken.
type Refusal struct {
	// With none, it is a denial.
	Fields  []FieldError
	Code    int
	Message string
}

func (r *Refusal) Error() string {
	lines := make([]string, len(r.Fields))
	for index, found := range r.Fields {
		lines[index] = found.Field + ": " + found.Detail
	}
	return r.Message + strings.Join(lines, "; ")
}

type FieldError struct {
	Field  string `json:"field"`
	Reason string `json:"reason"`
	Detail string `json:"detail"`
	// The text of a JSON value, or empty.
	Value string `json:"value,omitempty"`
}

// TypeOf reads what an object says that it is.
func TypeOf(object []byte) (group, version, kind string, err error) {
	var outline struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
	}
	// Most objects begin with these two, and decoding the rest would be a fifth of a hook's cost.
	if parts := bytes.SplitN(object, []byte(`"`), 9); len(parts) == 9 && string(parts[1]) == "apiVersion" && string(parts[5]) == "kind" {
		outline.APIVersion, outline.Kind = string(parts[3]), string(parts[7])
	} else {
		err = json.Unmarshal(object, &outline)
	}
	group, version, hasGroup := strings.Cut(outline.APIVersion, "/")
	if !hasGroup {
		group, version = "", group
	}
	return group, version, outline.Kind, err
}
