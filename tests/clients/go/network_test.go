package clients

import (
	"bytes"
	"io"
	"net"
	"sync"
	"testing"
)

// A network relays connections on loopback. Cutting a node off holds up its bytes, as a partition does: nothing is
// refused, and what was sent arrives late.
type network struct {
	sync.Mutex
	t      *testing.T
	healed *sync.Cond
	cutOff *node
	// The etcd members, by the URL that each names when it calls another.
	callers map[string]*node
}

func newNetwork(t *testing.T) *network {
	n := &network{t: t, callers: map[string]*node{}}
	n.healed = sync.NewCond(n)
	t.Cleanup(func() { n.isolate(nil) })
	return n
}

// isolate cuts off one node, or none.
func (n *network) isolate(victim *node) {
	n.Lock()
	defer n.Unlock()
	n.cutOff = victim
	n.healed.Broadcast()
}

// relay returns a URL that leads to `address`, except while `owner` is cut off.
func (n *network) relay(owner *node, address string) string {
	listener := must(net.Listen("tcp", freeAddress()))
	n.t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go n.carry(client, owner, address)
		}
	}()
	return "http://" + listener.Addr().String()
}

func (n *network) carry(client net.Conn, owner *node, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	link := &link{network: n, owner: owner}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, heldReader{client, link})
	}()
	_, _ = io.Copy(client, heldReader{server, link})
}

type link struct {
	*network
	owner, caller *node
}

type heldReader struct {
	source io.Reader
	*link
}

func (r heldReader) Read(buffer []byte) (int, error) {
	count, err := r.source.Read(buffer)
	r.Lock()
	defer r.Unlock()
	for url, member := range r.callers {
		if r.caller == nil && bytes.Contains(bytes.ToLower(buffer[:count]), []byte("x-peerurls: "+url)) {
			r.caller = member
		}
	}
	for r.cutOff != nil && (r.cutOff == r.owner || r.cutOff == r.caller) {
		r.healed.Wait()
	}
	return count, err
}
