package clients

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

var keys = []string{"a", "b", "c"}

type flunderState struct {
	Metadata struct {
		Name, ResourceVersion string
		Generation            int
	}
	Spec struct{ Reference string }
}

// An operation on one Flunder's reference: a read, a write, or a write only if it is `expected`.
type operation struct{ key, written, expected string }
type outcome struct {
	read    string
	refused bool
}

var register = porcupine.Model{
	Partition: func(history []porcupine.Operation) (parts [][]porcupine.Operation) {
		for _, key := range keys {
			parts = append(parts, slices.DeleteFunc(slices.Clone(history), func(done porcupine.Operation) bool { return done.Input.(operation).key != key }))
		}
		return parts
	},
	Init: func() any { return "initial" },
	Step: func(state, input, output any) (bool, any) {
		switch asked, got := input.(operation), output.(outcome); {
		case asked.written == "":
			return got.read == state, state
		case got.refused:
			return asked.expected != state, state
		default:
			return asked.expected == "" || asked.expected == state, asked.written
		}
	},
}

type recorder struct {
	sync.Mutex
	began   time.Time
	history []porcupine.Operation
	// The writes that may or may not have happened.
	unknown  []porcupine.Operation
	progress atomic.Int64
}

// attempt runs one operation. One that is refused with Retry-After is left out, so it must have had no effect.
func (r *recorder) attempt(t *testing.T, replica *node, asked operation) (value string) {
	done, url := porcupine.Operation{Input: asked, Output: outcome{}, Call: int64(time.Since(r.began))}, "https://"+replica.address+flunders+"/"+asked.key
	method, patch := "GET", ""
	if asked.written != "" {
		method, patch = "PATCH", fmt.Sprintf(`{"op":"replace","path":"/spec/reference","value":%q}`, asked.written)
	}
	if asked.expected != "" {
		patch = fmt.Sprintf(`{"op":"test","path":"/spec/reference","value":%q},%s`, asked.expected, patch)
	}
	got := send(method, url, "application/json-patch+json", "["+patch+"]")
	done.Return = int64(time.Since(r.began))
	r.Lock()
	defer r.Unlock()
	switch {
	case got.code == 200 || (got.code == 422 && asked.expected != ""):
		var state flunderState
		must(0, json.Unmarshal([]byte(got.body), &state))
		done.Output = outcome{read: state.Spec.Reference, refused: got.code == 422}
		r.history = append(r.history, done)
		r.progress.Add(1)
		return state.Spec.Reference
	case got.code >= 500 && got.header.Get("Retry-After") != "":
	case got.code == 0 || got.code >= 500:
		done.Return = math.MaxInt64
		r.unknown = append(r.unknown, done)
	default:
		t.Errorf("%v gave %d: %s", asked, got.code, got.body)
	}
	return ""
}

type watcher struct {
	sync.Mutex
	events []flunderState
	// When each value was heard of.
	heard map[string]time.Time
}

// follow resumes on the next replica whenever its watch ends. A replica that has just started has no history, and says so.
func (w *watcher) follow(ctx context.Context, replicas []*node, turn int, version string) {
	for ; ctx.Err() == nil; turn++ {
		url := "https://" + replicas[turn%len(replicas)].address + flunders + "?watch=true&timeoutSeconds=2&resourceVersion=" + version
		response, err := anyServer.Do(request("GET", url, "", "").WithContext(ctx))
		if err != nil {
			continue
		}
		for lines := bufio.NewScanner(response.Body); response.StatusCode == 200 && lines.Scan(); {
			var event struct {
				Type   string
				Object flunderState
			}
			if json.Unmarshal(lines.Bytes(), &event) == nil && event.Type != "ERROR" {
				w.Lock()
				w.events, version = append(w.events, event.Object), event.Object.Metadata.ResourceVersion
				w.heard[event.Object.Spec.Reference] = time.Now()
				w.Unlock()
			}
		}
		response.Body.Close()
	}
}

// check waits for the last write, and returns every value that was written, with when it was heard of.
func (w *watcher) check(t *testing.T, last string) map[string]time.Time {
	eventually(t, "a watcher to catch up", func() bool {
		w.Lock()
		defer w.Unlock()
		return len(w.events) > 0 && w.events[len(w.events)-1].Spec.Reference == last
	})
	w.Lock()
	defer w.Unlock()
	changes, revision := map[string]int{}, 0
	for _, event := range w.events {
		next := must(strconv.Atoi(event.Metadata.ResourceVersion))
		changes[event.Metadata.Name]++
		if next <= revision || event.Metadata.Generation != changes[event.Metadata.Name]+1 {
			t.Fatalf("after revision %d, a gap, a repeat or a step back: %+v", revision, event)
		}
		revision = next
	}
	return maps.Clone(w.heard)
}

// inflict kills, pauses or cuts off each kind of node in turn, just as the containers are being deleted. A fault lasts
// until the clients have got on without that node, and the containers are full again.
func (c *cluster) inflict(random *rand.Rand, faults int, progress *atomic.Int64) {
	containers, checked := c.containers(), 0
	for _, each := range containers {
		each.remake()
	}
	for fault := range faults {
		var churn sync.WaitGroup
		for _, each := range containers {
			churn.Go(each.remake)
		}
		time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
		heal := c.strike([][]*node{c.replicas, c.members}[fault%2][random.IntN(3)], fault/2%3)
		advance := func() {
			goal := progress.Load() + 60
			eventually(c.t, "progress", func() bool { return progress.Load() >= goal })
		}
		advance()
		churn.Wait()
		heal()
		c.awaitHealth()
		advance()
		for _, each := range containers {
			checked += each.check()
		}
	}
	c.t.Logf("%d acknowledged objects outlived %d faults", checked, faults)
	if checked < 10*faults {
		c.t.Error("too few creates were acknowledged to show anything")
	}
}

func (c *cluster) strike(victim *node, kind int) (heal func()) {
	switch kind {
	case 0:
		victim.signal(syscall.SIGKILL)
		return victim.launch
	case 1:
		victim.signal(syscall.SIGSTOP)
		return func() { victim.signal(syscall.SIGCONT) }
	default:
		c.network.isolate(victim)
		eventually(c.t, "the partition to show", func() bool { return send("GET", victim.health, "", "").code != 200 })
		return func() { c.network.isolate(nil) }
	}
}

func (c *cluster) createRegisters() (revision string) {
	var created flunderState
	for _, key := range keys {
		object := fmt.Sprintf(`{"apiVersion":"wardle.k8s.io/v1alpha1","kind":"Flunder","metadata":{"name":%q},"spec":{"reference":"initial"}}`, key)
		must(0, json.Unmarshal([]byte(exchange(anyServer, request("POST", "https://"+c.replicas[0].address+flunders, "application/json", object)).body), &created))
	}
	return created.Metadata.ResourceVersion
}

// load starts six clients, and returns what stops them.
func (r *recorder) load(t *testing.T, replicas []*node, seed int) (stop func()) {
	var clients sync.WaitGroup
	ctx, cancel := context.WithCancel(t.Context())
	for client := range 6 {
		clients.Go(func() {
			random, seen := rand.New(rand.NewPCG(uint64(seed), uint64(client))), map[string]string{}
			for step := 0; ctx.Err() == nil; step++ {
				asked := operation{key: keys[random.IntN(len(keys))]}
				if kind := random.IntN(4); kind > 1 {
					asked.written, asked.expected = fmt.Sprint(seed, "-", client, "-", step), []string{"", seen[asked.key]}[kind-2]
				}
				seen[asked.key] = r.attempt(t, replicas[random.IntN(len(replicas))], asked)
			}
		})
	}
	return func() {
		cancel()
		clients.Wait()
	}
}

func testRounds() int { return must(strconv.Atoi(cmp.Or(os.Getenv("TEST_ROUNDS"), "1"))) }

// Each restore goes back to the first state, so the history after it must be linearizable from there.
func TestHistoryIsLinearizableFromEachRestoreOfEtcd(t *testing.T) {
	c := newCluster(t)
	c.start(3, "")
	c.createRegisters()
	whileEtcdIsDown := func(work func()) {
		for _, member := range c.members {
			member.signal(syscall.SIGKILL)
		}
		work()
		for _, member := range c.members {
			member.launch()
		}
	}
	whileEtcdIsDown(func() { c.run("cp", "-R etcd snapshot") })
	for round := range 1 + testRounds() {
		// One replica sleeps through the restore, and the other two start afresh, so that none of them sees it happen.
		sleeper := c.replicas[round%3]
		others := slices.DeleteFunc(slices.Clone(c.replicas), func(replica *node) bool { return replica == sleeper })
		sleeper.signal(syscall.SIGSTOP)
		for _, replica := range others {
			replica.signal(syscall.SIGKILL)
		}
		whileEtcdIsDown(func() {
			must(0, os.RemoveAll(c.dir+"/etcd"))
			c.run("cp", "-R snapshot etcd")
		})
		for _, replica := range others {
			replica.launch()
		}
		r := &recorder{began: time.Now()}
		run := func(replicas []*node, seed, operations int) {
			for _, replica := range replicas {
				replica.awaitHealth()
			}
			defer r.load(t, replicas, seed)()
			eventually(t, "progress", func() bool { return r.progress.Load() >= int64(operations) })
		}
		// Each round writes more than the last did in all, and so passes the revision that the sleeper has seen.
		run(others, 2*round, 400*round)
		sleeper.signal(syscall.SIGCONT)
		for _, key := range keys {
			r.attempt(t, sleeper, operation{key: key})
		}
		run(c.replicas, 2*round+1, 400*round+200)
		if result := porcupine.CheckOperationsTimeout(register, append(r.history, r.unknown...), 5*time.Minute); result != porcupine.Ok {
			t.Fatalf("after restore %d, the history is not linearizable: %s", round, result)
		}
	}
}

func TestHistoryIsLinearizableAndWatchesAreWholeWhileReplicasAndMembersFail(t *testing.T) {
	c, rounds := newCluster(t), testRounds()
	c.start(3, "")
	first := "https://" + c.replicas[0].address + flunders
	revision := c.createRegisters()
	watchers := []*watcher{{heard: map[string]time.Time{}}, {heard: map[string]time.Time{}}}
	for index, each := range watchers {
		go each.follow(t.Context(), c.replicas, index, revision)
	}

	r := &recorder{began: time.Now()}
	stop := r.load(t, c.replicas, rounds)
	defer stop()
	c.inflict(rand.New(rand.NewPCG(uint64(rounds), 99)), 12*rounds, &r.progress)
	stop()

	var before struct{ Items []flunderState }
	must(0, json.Unmarshal([]byte(exchange(anyServer, request("GET", first, "", "")).body), &before))
	eventually(t, "a last write", func() bool { return r.attempt(t, c.replicas[1], operation{key: "a", written: "last"}) == "last" })
	watchers[1].check(t, "last")
	written := watchers[0].check(t, "last")
	history := r.history
	for _, done := range r.unknown {
		// It had happened by the time a watcher heard of it. Left open for ever, each would double the checker's work.
		if heard, happened := written[done.Input.(operation).written]; happened {
			done.Return = int64(heard.Sub(r.began))
			history = append(history, done)
		}
	}
	t.Logf("%d operations, %d of them unconfirmed writes", len(history), len(history)-len(r.history))
	if result := porcupine.CheckOperationsTimeout(register, history, 5*time.Minute); result != porcupine.Ok {
		t.Fatalf("the history is not linearizable: %s", result)
	}

	now := int64(time.Since(r.began))
	stale := porcupine.Operation{Input: operation{key: "a"}, Output: outcome{read: before.Items[0].Spec.Reference}, Call: now, Return: now + 1}
	if result := porcupine.CheckOperationsTimeout(register, append(history, stale), 5*time.Minute); result != porcupine.Illegal {
		t.Fatalf("a planted stale read gave %s", result)
	}
}
