// Command cache measures pod caches: oarlock's with Compact against client-go's and controller-runtime's.
// Each cache runs in a child process, so that its heap, peak RSS and CPU time are its own. It needs Linux.
package main

import (
	"context"
	"flag"

	"github.com/oarlock-go/oarlock/test/bench/report"
)

const pods = 10_000

func main() {
	child := flag.String("child", "", "run this cache against -kubeconfig, and report on it (used by the benchmark itself)")
	kubeconfig := flag.String("kubeconfig", "", "see -child")
	only := flag.String("only", "", `"server" or "offline" runs half of the benchmark`)
	flag.Parse()

	report.Main(func(ctx context.Context) error {
		if *child != "" {
			return runChild(ctx, cacheName(*child), *kubeconfig)
		}
		if *only != "offline" {
			if err := onServer(ctx); err != nil {
				return err
			}
		}
		if *only != "server" {
			return offline(ctx)
		}
		return nil
	})
}
