package ctrlruntime

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children"
)

// Metrics returns an Observer that keeps these metrics on controller-runtime's registry, which the manager serves:
//
//   - oarlock_child_writes_total counts creates, updates, recreations and deletes, with the label action.
//   - oarlock_child_reverts_total counts the writes that replaced or removed another field manager's values.
//   - oarlock_child_failures_total counts the failures for which [Events] records an event.
//   - oarlock_children_in_loop is the number of children that were written in a loop in the last five minutes, up to 4,096.
//
// Each has the label controller, and the child's group and kind. No label holds the name of an
// object or a field manager, so the number of series is bounded. Calls with the same controller share their series.
func Metrics(controller string) Observer {
	constant := prometheus.Labels{"controller": strings.ToValidUTF8(controller, "?")}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		opts := prometheus.CounterOpts{Name: name, Help: help, ConstLabels: constant}
		return register(controller, prometheus.NewCounterVec(opts, append([]string{"group", "kind"}, labels...)))
	}
	writes := counter("oarlock_child_writes_total", "Children that were created, updated, recreated or deleted.", "action")
	reverts := counter("oarlock_child_reverts_total", "Writes that replaced or removed another field manager's values.")
	failures := counter("oarlock_child_failures_total", "Failures to apply, list or delete children.")
	inLoop := register(controller, &loopGauge{
		desc:    prometheus.NewDesc("oarlock_children_in_loop", "Children that are being written over and over.", []string{"group", "kind"}, constant),
		looping: cache.NewLRUExpireCache(4096),
	})
	return func(_ context.Context, _ apply.Object, entry children.Entry) {
		kind := schema.GroupKind{Group: strings.ToValidUTF8(entry.GroupVersionKind.Group, "?"), Kind: strings.ToValidUTF8(entry.GroupVersionKind.Kind, "?")}
		// A counter that starts at 0 lets a query see its first increase.
		reverted, failed := reverts.WithLabelValues(kind.Group, kind.Kind), failures.WithLabelValues(kind.Group, kind.Kind)
		if entry.Err != nil {
			if !isRoutine(entry.Err) {
				failed.Inc()
			}
			return
		}
		inLoop.kinds.Store(kind, nil)
		writes.WithLabelValues(kind.Group, kind.Kind, string(entry.Action)).Inc()
		if len(entry.Overwrote) > 0 {
			reverted.Inc()
		}
		if entry.Loop != nil {
			inLoop.looping.Add(loopingChild{kind, entry.Namespace, entry.Name}, nil, 5*time.Minute)
		}
	}
}

// register returns the collector that the registry serves: c, or the one of an earlier call.
func register[T prometheus.Collector](controller string, c T) T {
	err := metrics.Registry.Register(c)
	taken, _ := errors.AsType[prometheus.AlreadyRegisteredError](err)
	if earlier, ok := taken.ExistingCollector.(T); ok {
		return earlier
	}
	if err != nil {
		klog.Background().Error(err, "A metric of children will not be served", "controller", controller)
	}
	return c
}

// loopGauge counts the children in a loop when it is read, so that those that have come to rest drop out.
type loopGauge struct {
	desc    *prometheus.Desc
	looping *cache.LRUExpireCache // its keys are of type loopingChild
	kinds   sync.Map              // has each GroupKind that was written, so that its gauge can read 0
}

type loopingChild struct {
	kind            schema.GroupKind
	namespace, name string
}

func (g *loopGauge) Describe(out chan<- *prometheus.Desc) { out <- g.desc }

func (g *loopGauge) Collect(out chan<- prometheus.Metric) {
	counts := map[schema.GroupKind]float64{}
	for _, child := range g.looping.Keys() {
		counts[child.(loopingChild).kind]++
	}
	for key := range g.kinds.Range {
		kind := key.(schema.GroupKind)
		out <- prometheus.MustNewConstMetric(g.desc, prometheus.GaugeValue, counts[kind], kind.Group, kind.Kind)
	}
}
