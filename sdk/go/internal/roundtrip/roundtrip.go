// Package roundtrip lets net/http send its requests through the host.
package roundtrip

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"

	"wasm-apiserver.io/sdk/internal/host"
)

// Func is a transport. It gets each request whole, with its URL as the target.
type Func func(request *http.Request, message host.Message) (host.Message, error)

// RoundTrip implements http.RoundTripper.
func (send Func) RoundTrip(request *http.Request) (*http.Response, error) {
	message := host.Message{Method: cmp.Or(request.Method, http.MethodGet), Target: request.URL.String()}
	err := request.Context().Err()
	if request.Body != nil {
		defer request.Body.Close()
		if err == nil {
			message.Body, err = io.ReadAll(request.Body)
		}
	}
	if err != nil {
		return nil, err
	}
	for name, values := range request.Header {
		for _, value := range values {
			message.Headers = append(message.Headers, [2]string{name, value})
		}
	}
	reply, err := send(request, message)
	if err != nil {
		return nil, err
	}
	response := &http.Response{
		Status: fmt.Sprint(reply.Code, " ", http.StatusText(reply.Code)), StatusCode: reply.Code,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: http.Header{}, Request: request,
		Body: io.NopCloser(bytes.NewReader(reply.Body)), ContentLength: int64(len(reply.Body)),
	}
	for _, header := range reply.Headers {
		response.Header.Add(header[0], header[1])
	}
	return response, nil
}
