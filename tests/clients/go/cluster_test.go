package clients

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

const flunders = "/apis/wardle.k8s.io/v1alpha1/namespaces/default/flunders"

var anyServer = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, MaxIdleConnsPerHost: 16}}

var portsTaken = os.Getpid() * 100

// freeAddress is below the ports that the kernel hands out, so that no other socket takes it while its node is down.
func freeAddress() string {
	for ; ; portsTaken++ {
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", 12000+portsTaken%8000)); err == nil {
			defer listener.Close()
			portsTaken++
			return listener.Addr().String()
		}
	}
}

// A node is a process that can be stopped and started again at the same address.
type node struct {
	home            *server
	address, health string
	words           []string
	process         *exec.Cmd
}

func (n *node) launch() {
	n.process = n.home.command(n.words[0], n.words[1:]...)
	n.home.follow(n.process)
}

func (n *node) signal(signal syscall.Signal) {
	must(0, n.process.Process.Signal(signal))
	if signal == syscall.SIGKILL || signal == syscall.SIGTERM {
		_ = n.process.Wait()
	}
}

func (n *node) awaitHealth() {
	eventually(n.home.t, n.health, func() bool { return send("GET", n.health, "", "").code == 200 })
}

type reply struct {
	code   int
	header http.Header
	body   string
	err    error
}

func request(method, url, contentType, body string) *http.Request {
	request := must(http.NewRequest(method, url, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer admin")
	request.Header.Set("Content-Type", contentType)
	return request
}

func exchange(client *http.Client, request *http.Request) reply {
	response, err := client.Do(request)
	if err != nil {
		return reply{err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return reply{err: err}
	}
	return reply{code: response.StatusCode, header: response.Header, body: string(body)}
}

func send(method, url, contentType, body string) reply {
	return exchange(&http.Client{Transport: anyServer.Transport, Timeout: 3 * time.Second}, request(method, url, contentType, body))
}

// A cluster is three replicas with wardle, on etcd 3.6.
type cluster struct {
	*server
	members, replicas []*node
	network           *network
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{server: &server{t: t, dir: t.TempDir()}, network: newNetwork(t)}
	must(0, os.WriteFile(c.dir+"/tokens", []byte("admin,admin,1,system:masters\n"), 0o600))
	return c
}

func (c *cluster) start(members int, flags string) {
	var peers, peerAddresses []string
	for index := range members {
		member, peerAddress := &node{home: c.server, address: freeAddress()}, freeAddress()
		peerURL := c.network.relay(member, peerAddress)
		c.network.callers[peerURL] = member
		c.members, peerAddresses = append(c.members, member), append(peerAddresses, peerAddress)
		peers = append(peers, fmt.Sprintf("m%d=%s", index, peerURL))
	}
	for index, member := range c.members {
		name, peerURL, _ := strings.Cut(peers[index], "=")
		member.health = "http://" + member.address + "/health"
		member.words = strings.Fields(fmt.Sprintf("%s --name=%s --data-dir=etcd/%[2]s --listen-client-urls=http://%s --advertise-client-urls=http://%[3]s --listen-peer-urls=http://%s --initial-advertise-peer-urls=%s --initial-cluster=%s --log-level=error",
			tool("etcd-3.6"), name, member.address, peerAddresses[index], peerURL, strings.Join(peers, ",")))
	}
	for index := range 3 {
		replica := &node{home: c.server}
		var endpoints []string
		for turn := range members {
			// Each prefers another member.
			endpoints = append(endpoints, c.network.relay(replica, c.members[(index+turn)%members].address))
		}
		address, dir := freeAddress(), fmt.Sprint("data", index)
		must(0, os.Mkdir(c.dir+"/"+dir, 0o700))
		must(0, os.Symlink(root+"/target/tmp/compiled", c.dir+"/"+dir+"/compiled"))
		words := fmt.Sprintf("%s serve --data-dir=%s --secure-port=%s --token-auth-file=tokens --etcd-servers=%s --plugin=%s/target/plugins/wardle.wasm %s",
			binary, dir, strings.Split(address, ":")[1], strings.Join(endpoints, ","), root, flags)
		replica.address, replica.health, replica.words = address, "https://"+address+"/readyz", strings.Fields(words)
		c.replicas = append(c.replicas, replica)
	}
	must(0, os.MkdirAll(root+"/target/tmp/compiled", 0o700))
	for _, each := range append(c.members, c.replicas...) {
		each.launch()
	}
	c.awaitHealth()
}

func (c *cluster) awaitHealth() {
	for _, each := range append(c.members, c.replicas...) {
		each.awaitHealth()
	}
}
