package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/oarlock-go/oarlock/test/controlplane"
)

// usage is what a synced cache holds, above what the process held before it started. Sizes are in bytes.
type usage struct {
	Heap, Stacks, Downloaded, Watches, Connections float64
}

func (u usage) memory() float64 { return u.Heap + u.Stacks }

func runChild(ctx context.Context, name cacheName, kubeconfig string, size int) error {
	prepare := caches[name]
	if prepare == nil {
		return fmt.Errorf("there is no cache %q", name)
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.QPS = -1
	var meter meter
	start, err := prepare(ctx, meter.attach(config), size)
	if err != nil {
		return err
	}

	before, downloadedBefore := settledMemory(), meter.downloaded.Load()
	cache, err := start()
	if err != nil {
		return err
	}
	meter.awaitQuiet()
	after := settledMemory()
	runtime.KeepAlive(cache)
	return json.NewEncoder(os.Stdout).Encode(usage{
		Heap:        float64(after.HeapAlloc) - float64(before.HeapAlloc),
		Stacks:      float64(after.StackInuse) - float64(before.StackInuse),
		Downloaded:  float64(meter.downloaded.Load() - downloadedBefore),
		Watches:     float64(meter.watches.Load()),
		Connections: float64(meter.connections.Load()),
	})
}

// settledMemory collects several times, since each collection at most halves an idle goroutine's stack.
func settledMemory() (stats runtime.MemStats) {
	for range 5 {
		runtime.GC()
	}
	runtime.ReadMemStats(&stats)
	return stats
}

// A meter counts what a client has open, and the bytes that it receives.
type meter struct{ connections, watches, downloaded atomic.Int64 }

// awaitQuiet waits until no watch has opened or closed for two seconds.
func (m *meter) awaitQuiet() {
	for last := int64(-1); last != m.watches.Load(); time.Sleep(2 * time.Second) {
		last = m.watches.Load()
	}
}

func (m *meter) attach(config *rest.Config) *rest.Config {
	config = controlplane.Intercepted(config, func(req *http.Request, next http.RoundTripper) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		if err == nil && req.URL.Query().Get("watch") == "true" {
			m.watches.Add(1)
			resp.Body = &meteredBody{ReadCloser: resp.Body, meter: m}
		}
		return resp, err
	})
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		m.connections.Add(1)
		return &meteredConn{Conn: conn, meter: m}, nil
	}
	return config
}

type meteredBody struct {
	io.ReadCloser
	meter  *meter
	closed sync.Once
}

func (b *meteredBody) Close() error {
	b.closed.Do(func() { b.meter.watches.Add(-1) })
	return b.ReadCloser.Close()
}

type meteredConn struct {
	net.Conn
	meter  *meter
	closed sync.Once
}

func (c *meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.meter.downloaded.Add(int64(n))
	return n, err
}

func (c *meteredConn) Close() error {
	c.closed.Do(func() { c.meter.connections.Add(-1) })
	return c.Conn.Close()
}
