package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const quietCreates, quietPace = 500, 10 * time.Millisecond

// A nuisance is one request that a noisy tenant repeats, so many at once.
type nuisance struct {
	name    string
	atOnce  int
	request func(ctx context.Context, noisy *server) *http.Request
	// What it must get at least once, so that it is known to have done its work. 0 if it is never answered.
	code int
}

func post(path, body string) func(context.Context, *server) *http.Request {
	return func(_ context.Context, noisy *server) *http.Request { return noisy.request("POST", path, body) }
}

var generatedFlunder = strings.Replace(flunder("f", ""), `"name"`, `"generateName"`, 1)

var nuisances = []nuisance{
	{"Floods with creates", 400, post(flunders("v1alpha1", "noisy"), generatedFlunder), 201},
	{"Floods with lists of 3,000", 64, func(_ context.Context, noisy *server) *http.Request {
		return noisy.request("GET", flunders("v1alpha1", "full"), "")
	}, 200},
	{"Leaves bodies unfinished", 400, func(ctx context.Context, noisy *server) *http.Request {
		request := noisy.request("POST", flunders("v1alpha1", "noisy"), "")
		body, writer := io.Pipe()
		context.AfterFunc(ctx, func() { writer.Close() })
		request.Body, request.ContentLength = body, 100
		return request
	}, 0},
	{"Waits on a slow webhook", 400, post(flunders("v1alpha1", "hooked"), generatedFlunder), 0},
	{"Runs heavy CEL", 32, post("/apis/example.com/v1/namespaces/noisy/heavys?dryRun=All",
		`{"apiVersion":"example.com/v1","kind":"Heavy","metadata":{"name":"h"},"spec":[`+strings.Repeat("1,", 299)+`1]}`), 201},
}

// definition is a CRD in example.com whose `spec` has this schema.
func definition(kind, spec string) string {
	return fmt.Sprintf(`{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"name":"%ss.example.com"},
		"spec":{"group":"example.com","scope":"Namespaced","names":{"plural":"%[1]ss","kind":%q},
		"versions":[{"name":"v1","served":true,"storage":true,"schema":{"openAPIV3Schema":{"type":"object","properties":{"spec":%s}}}}]}}`,
		strings.ToLower(kind), kind, spec)
}

func (s *server) prepareNuisances() {
	for _, name := range []string{"noisy", "full", "hooked"} {
		s.kubectl("create namespace "+name, "")
	}
	s.create("full", objects, inFlight)
	s.kubectl("create clusterrolebinding noisy --clusterrole cluster-admin --user noisy", "")
	s.kubectl("create -f -", definition("Heavy", `{"type":"array","maxItems":300,"items":{"type":"integer"},"x-kubernetes-validations":[{"rule":"self.all(a, self.all(b, a + b > 0))"}]}`))
	s.makeCertificate()
	address := s.spawnWebhooks()
	s.kubectl("create -f -", fmt.Sprintf(`{"apiVersion":"admissionregistration.k8s.io/v1","kind":"ValidatingWebhookConfiguration","metadata":{"name":"slow"},
		"webhooks":[{"name":"slow.example.com","sideEffects":"None","admissionReviewVersions":["v1"],"clientConfig":{"url":"https://%s/slow","caBundle":%q},
		"namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":"hooked"}},
		"rules":[{"operations":["CREATE"],"apiGroups":["*"],"apiVersions":["*"],"resources":["flunders"]}]}]}`,
		address, base64.StdEncoding.EncodeToString(must(os.ReadFile(s.dir+"/own.crt")))))
	s.await("POST", flunders("v1alpha1", "hooked"), generatedFlunder, 201)
}

// makeNoise is a process of its own, so that the quiet tenant's client never waits for the noisy one's. It ends with its input.
func makeNoise(url, name string) {
	chosen := nuisances[slices.IndexFunc(nuisances, func(each nuisance) bool { return strings.ReplaceAll(each.name, " ", "-") == name })]
	ctx, stop := context.WithTimeout(context.Background(), 5*time.Minute)
	var workers sync.WaitGroup
	var codes sync.Map
	noisy := (&server{url: url}).as("noisy")
	noisy.await("GET", "/livez", "", 200)
	for range chosen.atOnce {
		workers.Go(func() {
			for ctx.Err() == nil {
				if response, err := noisy.client.Do(chosen.request(ctx, noisy).WithContext(ctx)); err == nil {
					_, _ = io.Copy(io.Discard, response.Body)
					response.Body.Close()
					codes.Store(response.StatusCode, true)
				}
			}
		})
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	stop()
	workers.Wait()
	if _, isSeen := codes.Load(chosen.code); !isSeen && chosen.code != 0 {
		panic(fmt.Sprint(chosen.name, " never got ", chosen.code))
	}
}

// quietP99 makes creates and gets at a steady pace, and returns the p99 of each, in milliseconds.
func (s *server) quietP99(namespace string) (create, get float64) {
	var creates, gets samples
	timed := func(method, path, body string, code int) float64 {
		began := time.Now()
		s.expect(method, flunders("v1alpha1", namespace)+path, body, code, `"uid"`, 1)
		return time.Since(began).Seconds() * 1000
	}
	for index := range quietCreates {
		creates = append(creates, timed("POST", "", flunder(index, ""), 201))
		time.Sleep(quietPace / 2)
		gets = append(gets, timed("GET", fmt.Sprint("/", index), "", 200))
		time.Sleep(quietPace / 2)
	}
	p99 := func(all samples) float64 { return slices.Sorted(slices.Values(all))[len(all)*99/100] }
	return p99(creates), p99(gets)
}

func fairness() {
	s := startWardle("Fairness", "")
	s.prepareNuisances()
	printHeader("Another tenant", "A create's p99 (ms)", "A get's p99 (ms)")
	measure := func(label int) (creates, gets samples) {
		for round := range 3 {
			create, get := s.quietP99(s.namespace(label, round))
			creates, gets = append(creates, create), append(gets, get)
		}
		return creates, gets
	}
	// Files that a build has left to be written would slow the quiet tenant's commits, and flatter every ratio.
	syscall.Sync()
	measure(len(nuisances) + 1)
	baseCreates, baseGets := measure(0)
	printRow("Is quiet", baseCreates.String(), baseGets.String())
	for index, each := range nuisances {
		// A real tenant's client runs on another machine, so this one gets only the CPU that is left.
		noise := s.command("chrt", "--idle 0 "+must(os.Executable())+" noise "+s.url+" "+strings.ReplaceAll(each.name, " ", "-"))
		noise.Stderr = os.Stderr
		input := must(noise.StdinPipe())
		must(0, noise.Start())
		time.Sleep(time.Second)
		creates, gets := measure(index + 1)
		input.Close()
		must(0, noise.Wait())
		printRow(each.name, withRatio(creates, baseCreates), withRatio(gets, baseGets))
	}
}

func withRatio(figures, base samples) string {
	return fmt.Sprintf("%s, **%.1f×**", figures, figures.median()/base.median())
}
