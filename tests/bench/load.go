package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	fischers = "/apis/wardle.k8s.io/v1alpha1/fischers"
	inFlight = 64
)

func flunders(version, namespace string) string {
	return "/apis/wardle.k8s.io/" + version + "/namespaces/" + namespace + "/flunders"
}

func flunder(name any, spec string) string {
	return fmt.Sprintf(`{"apiVersion":"wardle.k8s.io/v1alpha1","kind":"Flunder","metadata":{"name":"%v"},"spec":{%s}}`, name, spec)
}

func fischer(name, disallowed string) string {
	return fmt.Sprintf(`{"apiVersion":"wardle.k8s.io/v1alpha1","kind":"Fischer","metadata":{"name":%q},"disallowedFlunders":[%q]}`, name, disallowed)
}

func (s *server) request(method, path, body string) *http.Request {
	if s.group != "" {
		path, body = strings.ReplaceAll(path, "wardle.k8s.io", s.group), strings.ReplaceAll(body, "wardle.k8s.io", s.group)
	}
	request := must(http.NewRequest(method, s.url+path, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+s.token)
	request.Header.Set("Content-Type", map[bool]string{true: "application/apply-patch+yaml", false: "application/json"}[method == "PATCH"])
	return request
}

func (s *server) try(method, path, body string) (int, []byte) {
	response, err := s.client.Do(s.request(method, path, body))
	if err != nil {
		return 0, []byte(err.Error())
	}
	defer response.Body.Close()
	return response.StatusCode, must(io.ReadAll(response.Body))
}

// size reads a reply without keeping it.
func (s *server) size(path string) int64 {
	response := must(s.client.Do(s.request("GET", path, "")))
	defer response.Body.Close()
	return must(io.Copy(io.Discard, response.Body))
}

// fail speaks before it cleans up, since that makes other requests panic.
func fail(format string, values ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", values...)
	cleanUp()
	os.Exit(1)
}

// expect checks a reply's code, and that it holds `part` exactly `count` times.
func (s *server) expect(method, path, body string, code int, part string, count int) []byte {
	got, reply := s.try(method, path, body)
	if got != code || bytes.Count(reply, []byte(part)) != count {
		fail("%s: %s %s gave %d: %.400s", s.name, method, path, got, reply)
	}
	return reply
}

func (s *server) await(method, path, body string, code int) {
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(2 * time.Millisecond) {
		if got, reply := s.try(method, path, body); got == code {
			return
		} else if time.Now().After(deadline) {
			panic(fmt.Sprintf("%s: %s %s still gives %d: %s", s.name, method, path, got, reply))
		}
	}
}

// parallel returns how long each call took, sorted.
func parallel(count, atOnce int, one func(index int)) []time.Duration {
	var next atomic.Int64
	var workers sync.WaitGroup
	latencies := make([]time.Duration, count)
	for range atOnce {
		workers.Go(func() {
			for index := int(next.Add(1)) - 1; index < count; index = int(next.Add(1)) - 1 {
				began := time.Now()
				one(index)
				latencies[index] = time.Since(began)
			}
		})
	}
	workers.Wait()
	slices.Sort(latencies)
	return latencies
}

func (s *server) create(namespace string, count, atOnce int) []time.Duration {
	return parallel(count, atOnce, func(index int) {
		s.expect("POST", flunders("v1alpha1", namespace), flunder(index, `"reference":"x","referenceType":"Flunder"`), 201, `"uid"`, 1)
	})
}

// as returns the same server, as another user reaches it over a connection of their own.
func (s *server) as(token string) *server {
	return &server{name: s.name, url: s.url, token: token, processes: s.processes, client: newClient(true)}
}

// namespace makes one with a fresh name.
func (s *server) namespace(parts ...any) string {
	name := fmt.Sprint(append([]any{"n"}, parts...)...)
	name = strings.ReplaceAll(name, " ", "-")
	s.kubectl("create namespace "+name, "")
	return name
}
