package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/oarlock-go/oarlock/informer/enqueue"
	"github.com/oarlock-go/oarlock/test/bench/report"
)

const secretField = ".spec.tls.secretName"

// byName compares the index with the fastest ways in which client-go and
// controller-runtime find the Ingresses that name a Secret.
func byName(ctx context.Context) error {
	ctrllog.SetLogger(klog.Background())
	small, err := compareNames(ctx, base, "Ten referrers among 10,000")
	if err != nil {
		return err
	}
	large, err := compareNames(ctx, grown, "Ten referrers among 100,000")
	if err != nil {
		return err
	}
	report.Print(
		growth("100,000 referrers by name: CPU to wake ten", "µs", small.ours, large.ours),
		growth("100,000 referrers by name: CPU to wake ten, on 1,000 of the targets", "µs", small.hot, large.hot),
		growth("100,000 referrers by name: CPU to record one", "µs", small.cpu, large.cpu),
		growth("100,000 referrers by name: memory for one", "B", small.memory, large.memory),
	)
	return nil
}

func compareNames(ctx context.Context, n int, work string) (costs, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ingresses, secrets := ingressesAndSecrets(n)
	ours, err := index(ctx, ingresses, secrets, enqueue.Reference[*networkingv1.Ingress, *corev1.Secret]{
		Targets: func(ingress *networkingv1.Ingress) (targets []enqueue.Target) {
			for _, tls := range ingress.Spec.TLS {
				targets = append(targets, enqueue.Target{Name: tls.SecretName})
			}
			return targets
		},
	})
	if err != nil {
		return costs{}, err
	}
	reader, err := filledCache(ctx, ingresses)
	if err != nil {
		return costs{}, err
	}

	indexer := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{secretField: secretKeys})
	for _, ingress := range ingresses {
		if err := indexer.Add(ingress); err != nil {
			return costs{}, err
		}
	}

	cost := measure(ours.event)
	for _, peer := range []struct {
		name  string
		event contender
	}{
		{"client-go's Indexer.IndexKeys", func(i int) int { return countKeys(indexer, secrets[i%len(secrets)]) }},
		{"controller-runtime's field index, without copies", func(i int) int { return countListed(ctx, reader, secrets[i%len(secrets)]) }},
	} {
		if err := errors.Join(agree(ours.event, peer.event), ctx.Err()); err != nil {
			return costs{}, err
		}
		report.Print(report.Row{Work: work, Against: peer.name, Unit: "µs", Ours: cost, Theirs: measure(peer.event)})
	}
	return costs{ours: cost, hot: measure(hot(ours.event)), cpu: ours.cpu, memory: ours.memory}, nil
}

func secretKeys(obj any) (keys []string, _ error) {
	ingress := obj.(*networkingv1.Ingress)
	for _, tls := range ingress.Spec.TLS {
		keys = append(keys, ingress.Namespace+"/"+tls.SecretName)
	}
	return keys, nil
}

// countKeys does not split the keys, since a work queue can take them as they are.
func countKeys(indexer cache.Indexer, secret *corev1.Secret) int {
	keys, err := indexer.IndexKeys(secretField, secret.Namespace+"/"+secret.Name)
	if err != nil {
		panic(err)
	}
	return len(keys)
}

func countListed(ctx context.Context, reader client.Reader, secret *corev1.Secret) int {
	var list networkingv1.IngressList
	err := reader.List(ctx, &list, client.InNamespace(secret.Namespace), client.MatchingFields{secretField: secret.Name}, client.UnsafeDisableDeepCopy)
	if err != nil {
		panic(err)
	}
	return len(list.Items)
}

// filledCache returns controller-runtime's own cache, fed from memory in place of a server.
func filledCache(ctx context.Context, ingresses []*networkingv1.Ingress) (client.Reader, error) {
	list := &networkingv1.IngressList{}
	for _, ingress := range ingresses {
		list.Items = append(list.Items, *ingress)
	}
	feed := cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc:  func(context.Context, metav1.ListOptions) (runtime.Object, error) { return list, nil },
		WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) { return watch.NewFake(), nil },
	}, &fake.Clientset{})

	c, err := ctrlcache.New(&rest.Config{}, ctrlcache.Options{
		Mapper: testrestmapper.TestOnlyStaticRESTMapper(scheme.Scheme),
		NewInformer: func(_ cache.ListerWatcher, obj runtime.Object, resync time.Duration, indexers cache.Indexers) cache.SharedIndexInformer {
			return cache.NewSharedIndexInformer(feed, obj, resync, indexers)
		},
	})
	if err != nil {
		return nil, err
	}
	err = c.IndexField(ctx, &networkingv1.Ingress{}, secretField, func(obj client.Object) (names []string) {
		for _, tls := range obj.(*networkingv1.Ingress).Spec.TLS {
			names = append(names, tls.SecretName)
		}
		return names
	})
	if err != nil {
		return nil, err
	}
	go func() { _ = c.Start(ctx) }() // fails only when called twice
	if !c.WaitForCacheSync(ctx) {
		return nil, ctx.Err()
	}
	return c, nil
}

// ingressesAndSecrets fills one namespace with small Ingresses, ten for each Secret.
func ingressesAndSecrets(n int) (ingresses []*networkingv1.Ingress, secrets []*corev1.Secret) {
	for i := range n {
		name := fmt.Sprint("site-", i)
		host := name + ".example.com"
		ingresses = append(ingresses, &networkingv1.Ingress{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{"app": name}},
			Spec: networkingv1.IngressSpec{
				TLS:            []networkingv1.IngressTLS{{Hosts: []string{host}, SecretName: fmt.Sprint("cert-", i%(n/10))}},
				DefaultBackend: &networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{Name: name}},
			},
		})
	}
	for _, i := range shuffled(n / 10) {
		secrets = append(secrets, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("cert-", i)}})
	}
	return ingresses, secrets
}
