package kubebuilder

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"wasm-apiserver.io/sdk/internal/host"
)

// Only the first SetLogger counts, so one in the project changes nothing.
func init() {
	log.SetLogger(logr.New(sink{}))
	klog.SetLogger(logr.New(sink{}))
}

// sink writes V(0) at the level Info, and V(1) at Debug. It quotes nothing, since the server quotes the whole line.
type sink struct {
	name  string
	pairs []any
}

func (sink) Init(logr.RuntimeInfo)      {}
func (sink) Enabled(verbosity int) bool { return verbosity <= 1 }

func (s sink) WithName(name string) logr.LogSink { return sink{s.name + name + ": ", s.pairs} }

func (s sink) WithValues(pairs ...any) logr.LogSink {
	return sink{s.name, slices.Concat(s.pairs, pairs)}
}

func (s sink) Info(verbosity int, message string, pairs ...any) {
	if verbosity > 0 {
		s.write(host.Debug, message, pairs)
	} else {
		s.write(host.Info, message, pairs)
	}
}

func (s sink) Error(err error, message string, pairs ...any) {
	if err != nil {
		message += ": " + err.Error()
	}
	s.write(host.Error, message, pairs)
}

func (s sink) write(level host.Level, message string, pairs []any) {
	var line strings.Builder
	line.WriteString(s.name + message)
	for pair := range slices.Chunk(slices.Concat(s.pairs, pairs), 2) {
		fmt.Fprintf(&line, " %v=%v", pair[0], pair[len(pair)-1])
	}
	host.Log(level, line.String())
}
