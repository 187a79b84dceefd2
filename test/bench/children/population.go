package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/oarlock-go/oarlock/apply/children"
	"github.com/oarlock-go/oarlock/ctrlruntime"
	"github.com/oarlock-go/oarlock/test/bench/objects"
	"github.com/oarlock-go/oarlock/test/controlplane"
)

// To write 50,000 objects would take minutes. So one owner is reconciled on the server, and the
// caches are filled with renamed copies of what that stored. Any other request goes to the server.

const namespace = "default"

// installed holds the server's copies of one owner and its children.
type installed struct{ objects []client.Object }

func install(ctx context.Context, cluster *controlplane.Cluster) (*installed, error) {
	scheme, err := newScheme()
	if err != nil {
		return nil, err
	}
	if _, err := cluster.InstallCRD(ctx, definition); err != nil {
		return nil, err
	}
	c, err := client.New(cluster.Config, client.Options{Scheme: scheme})
	if err != nil {
		return nil, err
	}
	app := objects.NewApp(namespace, 0)
	owner := &App{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: app.Deployment.Name}}
	reconcile, err := oarlockOn(c, ctrlruntime.FromClient(c))
	if err != nil {
		return nil, err
	}
	if err := errors.Join(c.Create(ctx, owner), reconcile(ctx, app)); err != nil {
		return nil, err
	}
	stored := append(childrenOf(app), owner)
	for _, obj := range stored {
		err = errors.Join(err, c.Get(ctx, client.ObjectKeyFromObject(obj), obj))
	}
	return &installed{stored}, err
}

// copies returns a function that lists one Go type's objects for n owners.
func (in *installed) copies(n int) func(example runtime.Object) (runtime.Object, error) {
	owner := in.objects[len(in.objects)-1]
	return func(example runtime.Object) (runtime.Object, error) {
		list := &metainternalversion.List{}
		for _, original := range in.objects {
			if reflect.TypeOf(original) != reflect.TypeOf(example) {
				continue
			}
			data, err := json.Marshal(original)
			if err != nil {
				return nil, err
			}
			for i := range n {
				app := objects.NewApp(namespace, i)
				name := app.Deployment.Name
				label := sha256.Sum256([]byte("App.example.com/" + namespace + "/" + name))
				renamed := strings.NewReplacer(
					owner.GetName(), name,
					string(owner.GetUID()), fmt.Sprintf("%s%06d", owner.GetUID()[:30], i),
					in.objects[0].GetLabels()[children.OwnerLabel], fmt.Sprintf("%x", label[:16]),
				).Replace(string(data))
				obj := reflect.New(reflect.TypeOf(example).Elem()).Interface().(runtime.Object)
				if err := json.Unmarshal([]byte(renamed), obj); err != nil {
					return nil, err
				}
				if secret, ok := obj.(*corev1.Secret); ok {
					secret.Data = app.Secret.Data
				}
				list.Items = append(list.Items, obj)
			}
		}
		return list, nil
	}
}

// fixedList is a collection that never changes.
type fixedList struct{ *toolscache.ListWatch }

func (fixedList) IsWatchListSemanticsUnSupported() bool { return true }

// startManager runs a manager with default settings, whose informers take their objects from list.
func startManager(ctx context.Context, config *rest.Config, list func(example runtime.Object) (runtime.Object, error)) (manager.Manager, error) {
	scheme, err := newScheme()
	if err != nil {
		return nil, err
	}
	m, err := manager.New(config, manager.Options{Scheme: scheme, Metrics: server.Options{BindAddress: "0"}, Cache: cache.Options{
		NewInformer: func(_ toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
			return toolscache.NewSharedIndexInformer(fixedList{&toolscache.ListWatch{
				ListWithContextFunc:  func(context.Context, metav1.ListOptions) (runtime.Object, error) { return list(example) },
				WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return watch.NewFake(), nil },
			}}, example, resync, indexers)
		},
	}})
	if err != nil {
		return nil, err
	}
	for _, example := range append(kinds(), &App{}) {
		if _, err := m.GetCache().GetInformer(ctx, example); err != nil {
			return nil, err
		}
	}
	go func() { _ = m.Start(ctx) }()
	if !m.GetCache().WaitForCacheSync(ctx) {
		return nil, ctx.Err()
	}
	return m, nil
}
