package informer_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/oarlock-go/oarlock/informer"
)

// A controller notes the passwords that each of its ConfigMaps refers to. It has no resync and never retries,
// so one lost wake-up leaves a note wrong for good.
type controller struct {
	referrers *informer.MultiNamespace[*corev1.ConfigMap]
	secrets   *informer.Referenced[*corev1.Secret]

	mu    sync.Mutex
	notes map[string]string
}

func startController(t *testing.T, c *cluster) *controller {
	queue := workqueue.NewTyped[types.NamespacedName]()
	ctl := &controller{referrers: multiNamespace[*corev1.ConfigMap](t, c, informer.WatchOptions{}), notes: map[string]string{}}
	require.NoError(t, ctl.referrers.FollowNamespaces(c.client, labels.SelectorFromSet(labels.Set{"team": "red"})))
	var err error
	ctl.secrets, err = informer.NewReferenced(c.client, ctl.referrers, toSecrets, queue.Add, informer.ReferencedOptions{})
	require.NoError(t, err)

	known := map[cache.ObjectName]bool{}
	event := func(obj any, knownBefore, knownAfter bool) {
		name, err := cache.DeletionHandlingObjectToName(obj)
		assert.NoError(t, err)
		assert.Equal(t, knownBefore, known[name], "the events of %s are out of order", name)
		known[name] = knownAfter
		queue.Add(name.AsNamespacedName())
	}
	_, err = ctl.referrers.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(obj any) { event(obj, false, true) },
		UpdateFunc: func(_, obj any) { event(obj, true, true) },
		DeleteFunc: func(obj any) { event(obj, true, false) },
	})
	require.NoError(t, err)

	var workers sync.WaitGroup
	for range 3 {
		workers.Go(func() {
			for name, down := queue.Get(); !down; name, down = queue.Get() {
				ctl.reconcile(t, name)
				queue.Done(name)
			}
		})
	}
	t.Cleanup(workers.Wait)
	t.Cleanup(queue.ShutDown)
	start(t, ctl.referrers, ctl.secrets)
	return ctl
}

func (ctl *controller) reconcile(t *testing.T, name types.NamespacedName) {
	var passwords []string
	from, err := ctl.referrers.Get(name.Namespace, name.Name)
	if err == nil {
		for _, key := range from.Finalizers {
			namespace, name, _ := strings.Cut(key, "/")
			switch s, err := ctl.secrets.Get(t.Context(), namespace, name); {
			case apierrors.IsNotFound(err):
				passwords = append(passwords, "")
			case err != nil:
				passwords = append(passwords, err.Error())
			default:
				passwords = append(passwords, string(s.Data["password"]))
			}
		}
	}
	ctl.mu.Lock()
	defer ctl.mu.Unlock()
	if ctl.notes[name.String()] = strings.Join(passwords, ","); err != nil {
		delete(ctl.notes, name.String())
	}
}

func (ctl *controller) allNotes() map[string]string {
	ctl.mu.Lock()
	defer ctl.mu.Unlock()
	return maps.Clone(ctl.notes)
}

// The bubble of inClusters fails the test if a goroutine is left at its end.
func TestRandomChangesAndDroppedWatchesLoseNoWakeUp(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inClusters(t, func(t *testing.T, c *cluster) {
				random := rand.New(rand.NewPCG(seed, 0))
				pick := func(prefix string) string { return fmt.Sprint(prefix, random.IntN(3)) }
				followed, references, passwords := map[string]bool{}, map[string][]string{}, map[string]string{}
				ctl := startController(t, c)

				for step := range 240 {
					switch ns := pick("ns"); random.IntN(14) {
					case 0, 1:
						followed[ns] = true
						c.put(namespace(ns, "red"))
					case 2:
						if followed[ns] = false; random.IntN(2) == 0 {
							c.put(namespace(ns, "blue"))
						} else {
							c.remove(namespace(ns, ""))
						}
					case 3, 4, 5:
						name, targets := pick("app"), make([]string, random.IntN(3))
						for n := range targets {
							targets[n] = pick("ns") + "/" + pick("secret")
						}
						references[ns+"/"+name] = targets
						c.put(referrer(ns, name, targets...))
					case 6:
						name := pick("app")
						delete(references, ns+"/"+name)
						c.remove(referrer(ns, name))
					case 7, 8:
						name := pick("secret")
						passwords[ns+"/"+name] = fmt.Sprint(step)
						c.put(secret(ns, name, fmt.Sprint(step)))
					case 9:
						name := pick("secret")
						delete(passwords, ns+"/"+name)
						c.remove(secret(ns, name, ""))
					case 10:
						c.cut([]string{"", ns}[random.IntN(2)], random.IntN(2) == 0)
					case 11:
						c.fail([]string{"secrets/", "configmaps/"}[random.IntN(2)]+ns, []error{errDown, errForbidden, nil, nil}[random.IntN(4)])
					default:
						pass(time.Duration(random.IntN(3000)) * time.Millisecond)
					}
					if step%30 < 29 {
						continue
					}

					for n := range 3 {
						c.fail(fmt.Sprint("secrets/ns", n), nil)
						c.fail(fmt.Sprint("configmaps/ns", n), nil)
					}
					pass(3 * time.Minute)
					wantNotes, wantWatched := map[string]string{}, map[string]bool{}
					for key, targets := range references {
						if ns, _, _ := strings.Cut(key, "/"); followed[ns] {
							var want []string
							for _, target := range targets {
								want, wantWatched[target] = append(want, passwords[target]), true
							}
							wantNotes[key] = strings.Join(want, ",")
						}
					}
					require.Equal(t, wantNotes, ctl.allNotes(), "step %d", step)
					require.Equal(t, slices.Sorted(maps.Keys(wantWatched)), c.watched("secrets"), "step %d", step)
					require.Len(t, c.watched("configmaps"), len(ctl.referrers.Namespaces()))
					require.NoError(t, ctl.secrets.Err())
					require.NoError(t, ctl.referrers.Err())
				}
			})
		})
	}
}
