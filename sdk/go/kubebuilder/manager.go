// Package kubebuilder makes a controller-runtime operator a plugin. Its manager starts nothing: it records the
// controllers and webhooks that are set up with it, and the server then calls them.
//
//	func main() {
//		mgr, err := kubebuilder.NewManager("guestbook", ctrl.Options{Scheme: scheme})
//		...
//		err = (&GuestbookReconciler{Client: mgr.GetClient()}).SetupWithManager(mgr)
//	}
package kubebuilder

import (
	"context"
	"net/http"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"wasm-apiserver.io/sdk/internal/guest"
	"wasm-apiserver.io/sdk/internal/roundtrip"
)

// Version is the plugin's, as `plugin list` shows it. Set it in main.
var Version string

// recordingManager embeds a nil Manager, so that it compiles with releases whose managers have more methods.
type recordingManager struct {
	manager.Manager
	converters
	name       string
	options    manager.Options
	mapper     *mapper
	cache      *hostCache
	client     client.Client
	apiReader  client.Reader
	webhooks   *webhookServer
	runnables  []manager.Runnable
	httpClient *http.Client
}

// NewManager makes this program the plugin of this name. Of the options, Scheme, Cache, Client and Controller count.
func NewManager(name string, options manager.Options) (_ manager.Manager, err error) {
	if options.Scheme == nil {
		options.Scheme = clientgoscheme.Scheme
	}
	m := &recordingManager{name: name, options: options, webhooks: newWebhookServer(), httpClient: &http.Client{Transport: GetConfigOrDie().Transport}}
	m.mapper = newMapper(options.Scheme, guest.Markers())
	if m.cache, err = newCache(options.Scheme, m.mapper, options.Cache); err != nil {
		return nil, err
	}
	direct := client.Options{Scheme: options.Scheme, Mapper: m.mapper, HTTPClient: m.httpClient}
	if m.apiReader, err = client.New(m.GetConfig(), direct); err != nil {
		return nil, err
	}
	cached := options.Client
	cached.Scheme, cached.Mapper, cached.HTTPClient = direct.Scheme, direct.Mapper, direct.HTTPClient
	cached.Cache = &client.CacheOptions{Reader: m.cache}
	if own := options.Client.Cache; own != nil {
		cached.Cache.DisableFor, cached.Cache.Unstructured = own.DisableFor, own.Unstructured
	}
	if m.client, err = client.New(m.GetConfig(), cached); err != nil {
		return nil, err
	}
	guest.Serve((&operator{recordingManager: m}).hooks())
	return m, nil
}

// GetConfigOrDie is for any client of Kubernetes' API. Its requests go through the server, as the plugin.
func GetConfigOrDie() *rest.Config {
	return &rest.Config{
		Host: "http://wasm-apiserver", Transport: roundtrip.Func(callAPI), QPS: -1,
		ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON},
	}
}

// GetConfig is [GetConfigOrDie], and never fails.
func GetConfig() (*rest.Config, error) { return GetConfigOrDie(), nil }

// SetupSignalHandler is a context that never ends, since a plugin gets no signals.
func SetupSignalHandler() context.Context { return context.Background() }

func (m *recordingManager) GetConfig() *rest.Config                 { return GetConfigOrDie() }
func (m *recordingManager) GetHTTPClient() *http.Client             { return m.httpClient }
func (m *recordingManager) GetScheme() *runtime.Scheme              { return m.options.Scheme }
func (m *recordingManager) GetClient() client.Client                { return m.client }
func (m *recordingManager) GetAPIReader() client.Reader             { return m.apiReader }
func (m *recordingManager) GetCache() cache.Cache                   { return m.cache }
func (m *recordingManager) GetFieldIndexer() client.FieldIndexer    { return m.cache }
func (m *recordingManager) GetRESTMapper() meta.RESTMapper          { return m.mapper }
func (m *recordingManager) GetWebhookServer() webhook.Server        { return m.webhooks }
func (m *recordingManager) GetLogger() logr.Logger                  { return log.Log }
func (m *recordingManager) GetControllerOptions() config.Controller { return m.options.Controller }

func (m *recordingManager) GetEventRecorderFor(name string) record.EventRecorder {
	return coreRecorder{recorder{m.options.Scheme, name}}
}

func (m *recordingManager) Add(runnable manager.Runnable) error {
	m.runnables = append(m.runnables, runnable)
	return nil
}

// Controllers run only on the server's leader.
func (m *recordingManager) Elected() <-chan struct{} {
	elected := make(chan struct{})
	close(elected)
	return elected
}

// The server has its own health checks and metrics, and starts the controllers itself.

func (m *recordingManager) AddHealthzCheck(string, healthz.Checker) error           { return nil }
func (m *recordingManager) AddReadyzCheck(string, healthz.Checker) error            { return nil }
func (m *recordingManager) AddMetricsServerExtraHandler(string, http.Handler) error { return nil }
func (m *recordingManager) Start(context.Context) error                             { return nil }
