//go:build wasip1 && plugin_net_http

package guest

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"time"

	"wasm-apiserver.io/sdk/internal/host"
	"wasm-apiserver.io/sdk/internal/roundtrip"
)

// The default transport stays an *http.Transport, since many packages assert that it is.
func init() {
	transport := http.DefaultTransport.(*http.Transport)
	transport.TLSNextProto = map[string]func(string, *tls.Conn) http.RoundTripper{}
	transport.DialContext = func(_ context.Context, _, address string) (net.Conn, error) {
		return nil, fmt.Errorf("a plugin has no sockets, so it cannot dial %s: use http.DefaultTransport, and not a copy of it", address)
	}
	for _, scheme := range []string{"http", "https"} {
		transport.RegisterProtocol(scheme, roundtrip.Func(callHost))
	}
}

func callHost(request *http.Request, message host.Message) (host.Message, error) {
	var timeout time.Duration
	if deadline, isSet := request.Context().Deadline(); isSet {
		timeout = max(time.Until(deadline), 1)
	}
	return host.CallHost(message, timeout)
}
