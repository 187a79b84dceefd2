// Command cache measures oarlock's packed, compact and metadata caches against client-go's and controller-runtime's.
// Each cache runs in a child process, so that its heap, peak RSS and CPU time are its own. It needs Linux.
package main

import (
	"context"
	"flag"
	"strings"

	"github.com/oarlock-go/oarlock/test/bench/report"
)

const pods = 10_000

func main() {
	child := flag.String("child", "", "run this cache against -kubeconfig, and report on it (used by the benchmark itself)")
	kubeconfig := flag.String("kubeconfig", "", "see -child")
	only := flag.String("only", "", "run only these `parts`, of real,replicas,singles,random,custom,growth,churn")
	flag.Parse()
	wanted := func(part string) bool { return *only == "" || strings.Contains(*only, part) }

	report.Main(func(ctx context.Context) error {
		if *child != "" {
			return runChild(ctx, cacheName(*child), *kubeconfig)
		}
		s := &seeder{}
		defer s.stop()
		for _, part := range []struct {
			name string
			run  func(context.Context) error
		}{
			{"real", s.onServer(s.realPods)},
			{"replicas", s.onServer(s.manyReplicas)},
			{"singles", s.onServer(s.singleReplicas)},
			{"random", s.onServer(s.randomValues)},
			{"custom", s.onServer(s.customResources)},
			{"growth", growth},
			{"churn", churn},
		} {
			if wanted(part.name) {
				if err := part.run(ctx); err != nil {
					return err
				}
			}
		}
		return nil
	})
}
