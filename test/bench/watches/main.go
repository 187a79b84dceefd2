// Command watches measures caches that watch only a part of a cluster: the Secrets that are referred to, and
// a set of namespaces. Each cache runs in a child process, so that its memory and connections are its own.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strconv"

	"github.com/oarlock-go/oarlock/test/bench/report"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

const (
	namespaces  = 500
	secrets     = 20_000
	secretBytes = 10_000

	fewReferenced  = 100
	manyReferenced = 5_000

	kB, MB = 1e3, 1e6
)

func main() {
	child := flag.String("child", "", "run this cache against -kubeconfig, and report on it (used by the benchmark itself)")
	kubeconfig := flag.String("kubeconfig", "", "see -child")
	size := flag.Int("size", 0, "see -child: the number of referenced Secrets, or of namespaces")
	flag.Parse()

	report.Main(func(ctx context.Context) error {
		if *child != "" {
			return runChild(ctx, cacheName(*child), *kubeconfig, *size)
		}
		cluster, err := controlplane.Start(ctx, controlplane.Options{APIServerOnly: true})
		if err != nil {
			return err
		}
		defer cluster.Stop()
		if err := seed(ctx, cluster.Client); err != nil {
			return err
		}
		for _, c := range comparisons {
			ours, err := measure(ctx, c.ours, cluster.Kubeconfig, c.size)
			if err != nil {
				return err
			}
			theirs, err := measure(ctx, c.theirs, cluster.Kubeconfig, c.size)
			if err != nil {
				return err
			}
			report.Print(c.rows(ours, theirs)...)
		}
		return nil
	})
}

var comparisons = []struct {
	ours, theirs cacheName
	size         int
	rows         func(ours, theirs usage) []report.Row
}{
	{referenced, defaultCache, fewReferenced, func(ours, theirs usage) []report.Row {
		const work, peer = "100 referenced Secrets among 20,000 of 10 kB: ", "controller-runtime's default cache"
		return []report.Row{
			{Work: work + "heap", Against: peer, Unit: "MB", Ours: ours.Heap / MB, Theirs: theirs.Heap / MB, MinRatio: 50},
			{Work: work + "heap and stacks", Against: peer, Unit: "MB", Ours: ours.memory() / MB, Theirs: theirs.memory() / MB},
			{Work: work + "downloaded to sync", Against: peer, Unit: "MB", Ours: ours.Downloaded / MB, Theirs: theirs.Downloaded / MB},
			{Work: work + "open watches", Against: peer, Unit: "watches", Ours: ours.Watches, Theirs: theirs.Watches},
		}
	}},
	{referenced, informerEach, manyReferenced, func(ours, theirs usage) []report.Row {
		const work, peer = "5,000 referenced Secrets: ", "a client-go informer for each"
		beyond := func(bytes float64) float64 { return (bytes/manyReferenced - secretBytes) / kB }
		return []report.Row{
			{Work: work + "heap and stacks for each, beyond its data", Against: peer, Unit: "kB", Ours: beyond(ours.memory()), Theirs: beyond(theirs.memory()), AtMost: new(30.0)},
			{Work: work + "heap alone for each, beyond its data", Against: peer, Unit: "kB", Ours: beyond(ours.Heap), Theirs: beyond(theirs.Heap)},
			{Work: work + "open connections", Against: peer, Unit: "connections", Ours: ours.Connections, Theirs: theirs.Connections},
		}
	}},
	{multiNamespace, multiNamespaceCache, namespaces, func(ours, theirs usage) []report.Row {
		const work, peer = "500 namespaces, one kind, one handler: ", "controller-runtime's multi-namespace cache"
		return []report.Row{
			{Work: work + "heap and stacks for each", Against: peer, Unit: "kB", Ours: ours.memory() / namespaces / kB, Theirs: theirs.memory() / namespaces / kB},
			{Work: work + "open watches for each", Against: peer, Unit: "watches", Ours: ours.Watches / namespaces, Theirs: theirs.Watches / namespaces},
			{Work: work + "open connections in all", Against: peer, Unit: "connections", Ours: ours.Connections, Theirs: theirs.Connections},
		}
	}},
}

func measure(ctx context.Context, name cacheName, kubeconfig string, size int) (u usage, _ error) {
	self, err := os.Executable()
	if err != nil {
		return u, err
	}
	child := exec.CommandContext(ctx, self, "-child", string(name), "-kubeconfig", kubeconfig, "-size", strconv.Itoa(size))
	child.Stderr = os.Stderr
	out, err := child.Output()
	if err != nil {
		return u, fmt.Errorf("%s: %w", name, err)
	}
	err = json.Unmarshal(out, &u)
	return u, err
}
