// Command bench runs us and kube-apiserver on the same work, interleaved. docs/performance.md has the method.
package main

import (
	"bufio"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

const rounds, objects, watchers = 3, 3000, 100

func flunders(version, namespace string) string {
	return "/apis/wardle.k8s.io/" + version + "/namespaces/" + namespace + "/flunders"
}

func flunder(name any, spec string) string {
	return fmt.Sprintf(`{"apiVersion":"wardle.k8s.io/v1alpha1","kind":"Flunder","metadata":{"name":"%v"},"spec":{%s}}`, name, spec)
}

// prepare gives the load generator a role, and checks that the server really enforces wardle's rules.
func prepare(s *server) {
	s.kubectl("create clusterrole bench --verb * --resource flunders.wardle.k8s.io,fischers.wardle.k8s.io", "")
	s.kubectl("create clusterrolebinding bench --clusterrole bench --user bench", "")
	s.await("POST", "/apis/wardle.k8s.io/v1alpha1/fischers", `{"apiVersion":"wardle.k8s.io/v1alpha1","kind":"Fischer","metadata":{"name":"f"},"disallowedFlunders":["bad"]}`, 201)
	dry := flunders("v1alpha1", "default") + "?dryRun=All"
	s.await("POST", dry, flunder("bad", ""), 403)
	s.await("POST", dry, flunder("good", ""), 201)
	s.await("POST", dry, flunder("a", `"referenceType":"Fischer"`), 422)
}

func parallel(count, inFlight int, one func(index int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range inFlight {
		workers.Go(func() {
			for index := int(next.Add(1)) - 1; index < count; index = int(next.Add(1)) - 1 {
				one(index)
			}
		})
	}
	workers.Wait()
}

func create(s *server, namespace string, count, inFlight int) {
	parallel(count, inFlight, func(index int) {
		s.expect("POST", flunders("v1alpha1", namespace), flunder(index, `"reference":"x","referenceType":"Flunder"`), 201, `"uid"`, 1)
	})
}

// A work returns how many units it did, in a namespace that earlier works of the round have filled.
var works = []struct {
	name string
	run  func(s *server, namespace string) int
}{
	{"Create, 64 in flight", func(s *server, namespace string) int {
		create(s, namespace, objects, 64)
		return objects
	}},
	{"Get", func(s *server, namespace string) int {
		parallel(objects, 64, func(index int) {
			s.expect("GET", fmt.Sprint(flunders("v1alpha1", namespace), "/", index), "", 200, `"uid"`, 1)
		})
		return objects
	}},
	{"List of 3,000", func(s *server, namespace string) int {
		parallel(10, 1, func(int) {
			s.expect("GET", flunders("v1alpha1", namespace)+"?resourceVersion=0", "", 200, `"uid"`, objects)
		})
		return 10
	}},
	{"Apply that changes one field", func(s *server, namespace string) int {
		parallel(1000, 64, func(index int) {
			s.expect("PATCH", fmt.Sprint(flunders("v1alpha1", namespace), "/", index, "?fieldManager=b&force=true"), flunder(index, `"reference":"changed"`), 200, "changed", 1)
		})
		return 1000
	}},
	{"Watch event, 100 watchers", func(s *server, namespace string) int {
		const events = 200
		var readers sync.WaitGroup
		for range watchers {
			response := must(newClient(false).Do(s.request("GET", flunders("v1alpha1", namespace+"w")+"?watch=true&resourceVersion=0", "")))
			readers.Go(func() {
				defer response.Body.Close()
				for lines, seen := bufio.NewReader(response.Body), 0; seen < events; seen++ {
					if line := must(lines.ReadString('\n')); !strings.Contains(line, fmt.Sprintf(`"name":"%d"`, seen)) {
						panic("an event is out of order: " + line)
					}
				}
			})
		}
		create(s, namespace+"w", events, 1)
		readers.Wait()
		return events * watchers
	}},
}

// churn installs and removes a plugin a thousand times. Events and history, which are meant to stay, expire at once.
func churn(s *server) {
	for cycle := range 1001 {
		if cycle%250 == 0 {
			fmt.Printf("After %d installs and removals: %.1f MiB\n", cycle, s.residentMiB())
		}
		for _, words := range []string{"install " + root + "/target/plugins/ban-flunder.wasm --grant --name churn", "remove churn"} {
			must(0, s.command(binary, "plugin "+words+" --kubeconfig data/admin.kubeconfig").Run())
		}
	}
}

func main() {
	scratch := must(os.MkdirTemp(root+"/target", "bench"))
	defer func() {
		for _, process := range started {
			_, _ = process.Process.Kill(), process.Wait()
		}
		_ = os.RemoveAll(scratch)
	}()
	servers := []*server{startPeer(scratch), startOurs(scratch, "Embedded", false, ""), startOurs(scratch, "On etcd", true, "")}
	var rows []string
	figures := map[string][3][]float64{}
	each := func(row string, measure func(s *server) float64) {
		if _, known := figures[row]; !known {
			rows = append(rows, row)
		}
		all := figures[row]
		for index, s := range servers {
			all[index] = append(all[index], measure(s))
		}
		figures[row] = all
	}
	each("Memory, idle (MiB)", func(s *server) float64 { prepare(s); return s.residentMiB() })
	for round := range rounds {
		namespace := fmt.Sprint("r", round)
		for _, s := range servers {
			s.kubectl("create namespace "+namespace, "")
			s.kubectl("create namespace "+namespace+"w", "")
		}
		for index, work := range works {
			each(work.name+" (µs CPU)", func(s *server) float64 {
				before := s.cpuMicroseconds()
				units := work.run(s, namespace)
				return (s.cpuMicroseconds() - before) / float64(units)
			})
			if round+index == 0 {
				each("Memory, 3,000 objects (MiB)", (*server).residentMiB)
			}
		}
	}
	each("Restart to ready, 9,600 objects (ms)", func(s *server) float64 { return float64(s.restart().Milliseconds()) })
	fmt.Println("| Work | kube-apiserver | Embedded | On etcd |\n|---|---|---|---|")
	for _, row := range rows {
		line, peer := "| "+row+" |", 0.0
		for index, samples := range figures[row] {
			slices.Sort(samples)
			median := samples[len(samples)/2]
			line += fmt.Sprintf(" %.0f", median)
			if len(samples) > 1 {
				line += fmt.Sprintf(" (%.0f–%.0f)", samples[0], samples[len(samples)-1])
			}
			if index == 0 {
				peer = median
			} else {
				line += fmt.Sprintf(", **%.1f×**", peer/median)
			}
			line += " |"
		}
		fmt.Println(line)
	}
	churn(startOurs(scratch, "Churn", false, " --event-ttl=1s --watch-history=1s"))
}
