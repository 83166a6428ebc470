// Package contract has the shapes that the host, the build tool and the SDK agree on.
package contract

import "encoding/json"

// Manifest is what a plugin says about itself.
type Manifest struct {
	Name           string          `json:"name"`
	Version        string          `json:"version"`
	Resources      []Definition    `json:"resources,omitempty"`
	Admission      []Rule          `json:"admission,omitempty"`
	Controllers    []Controller    `json:"controllers,omitempty"`
	Indexes        []Index         `json:"indexes,omitempty"`
	Grants         []Grant         `json:"grants,omitempty"`
	Roles          []RoleRule      `json:"roles,omitempty"`
	AdmissionSteps []string        `json:"admissionSteps,omitempty"`
	Definitions    json.RawMessage `json:"definitions,omitempty"`
	ConfigSchema   json.RawMessage `json:"configSchema,omitempty"`
}

// Definition has the shape of a CRD's spec.
type Definition struct {
	Group    string    `json:"group"`
	Scope    string    `json:"scope"`
	Names    Names     `json:"names"`
	Versions []Version `json:"versions"`
	Strategy Strategy  `json:"strategy,omitzero"`
	Computed *Computed `json:"computed,omitempty"`
}

type Computed struct {
	Hooks                []string `json:"hooks,omitempty"`
	Verbs                []string `json:"verbs,omitzero"`
	Cache                *Cache   `json:"cache,omitempty"`
	WatchIntervalSeconds float64  `json:"watchIntervalSeconds,omitempty"`
	SelectsLabels        bool     `json:"selectsLabels"`
}

type Cache struct {
	Seconds float64 `json:"seconds"`
	Shared  bool    `json:"shared"`
}

type Strategy struct {
	IsTyped                   bool `json:"typed"`
	HasOwnNames               bool `json:"ownNames"`
	HasOwnGeneration          bool `json:"ownGeneration"`
	HasOwnStatus              bool `json:"ownStatus"`
	TakesProtobuf             bool `json:"protobuf"`
	HasPatchStrategies        bool `json:"patchStrategies"`
	HasDeletionTerms          bool `json:"deletionTerms"`
	AllowsCreateOnUpdate      bool `json:"allowCreateOnUpdate"`
	AllowsUnconditionalUpdate bool `json:"allowUnconditionalUpdate"`
	ReturnsDeletedObject      bool `json:"returnDeletedObject"`
}

type Names struct {
	Kind       string   `json:"kind"`
	Plural     string   `json:"plural"`
	Singular   string   `json:"singular,omitempty"`
	ShortNames []string `json:"shortNames,omitempty"`
	Categories []string `json:"categories,omitempty"`
}

type Version struct {
	Name               string          `json:"name"`
	Served             bool            `json:"served"`
	Storage            bool            `json:"storage"`
	Deprecated         bool            `json:"deprecated,omitempty"`
	DeprecationWarning string          `json:"deprecationWarning,omitempty"`
	Schema             json.RawMessage `json:"schema"`
	Subresources       Subresources    `json:"subresources"`
	Columns            []Column        `json:"additionalPrinterColumns,omitempty"`
	SelectableFields   []Field         `json:"selectableFields,omitempty"`
	Hooks              []string        `json:"hooks,omitempty"`
	HooksFrom          string          `json:"hooksFrom,omitempty"`
	ChecksType         bool            `json:"checksType,omitempty"`
	OmitsZeros         bool            `json:"omitsZeros,omitempty"`
	EmptyObject        json.RawMessage `json:"emptyObject,omitempty"`
}

type Subresources struct {
	Status json.RawMessage `json:"status,omitempty"`
	Scale  json.RawMessage `json:"scale,omitempty"`
	Custom []Subresource   `json:"custom,omitempty"`
}

type Subresource struct {
	Name          string           `json:"name"`
	Verbs         []string         `json:"verbs,omitempty"`
	Description   string           `json:"description,omitempty"`
	Body          GroupVersionKind `json:"body,omitzero"`
	IsWholeObject bool             `json:"wholeObject,omitempty"`
}

type GroupVersionKind struct {
	Group   string `json:"group"`
	Version string `json:"version"`
	Kind    string `json:"kind"`
}

type Column struct {
	Name        string `json:"name"`
	Type        string `json:"type"`
	Format      string `json:"format,omitempty"`
	Description string `json:"description,omitempty"`
	Priority    int    `json:"priority,omitempty"`
	JSONPath    string `json:"jsonPath,omitempty"`
}

type Field struct {
	Name     string `json:"name,omitempty"`
	Default  string `json:"default,omitempty"`
	JSONPath string `json:"jsonPath,omitempty"`
}

type Rule struct {
	Phase         string   `json:"phase"`
	Operations    []string `json:"operations"`
	APIGroups     []string `json:"apiGroups"`
	APIVersions   []string `json:"apiVersions"`
	Resources     []string `json:"resources"`
	Policy        int      `json:"policy"`
	IncludesScale bool     `json:"includesScale"`
}

type Resource struct {
	Group   string `json:"group"`
	Version string `json:"version"`
	Plural  string `json:"resource"`
}

type Controller struct {
	Name          string     `json:"name"`
	For           Resource   `json:"for"`
	Owns          []Resource `json:"owns,omitempty"`
	Watches       []Resource `json:"watches,omitzero"`
	MaxConcurrent int        `json:"maxConcurrent,omitempty"`
	Finalizes     bool       `json:"finalizes"`
	WritesStatus  bool       `json:"writesStatus"`
	ResyncSeconds int        `json:"resyncSeconds,omitempty"`
}

type Index struct {
	Name string `json:"name"`
	Resource
}

type RoleRule struct {
	Role string `json:"role"`
	Grant
}

type Grant struct {
	Group         string   `json:"group"`
	Resource      string   `json:"resource"`
	Verbs         []string `json:"verbs,omitempty"`
	Namespaces    []string `json:"namespaces,omitempty"`
	ResourceNames []string `json:"resourceNames,omitempty"`
}
