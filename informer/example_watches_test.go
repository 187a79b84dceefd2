package informer_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/util/workqueue"

	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/informer/enqueue"
)

func ExampleNewTypedInformer() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	client := fake.NewClientset(&corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "defaults"}})

	// The clientset of any other project, such as Gateway API's, works in the same way.
	limits, err := informer.NewTypedInformer(client.CoreV1().LimitRanges, corev1.SchemeGroupVersion.WithResource("limitranges"),
		&corev1.LimitRange{}, informer.WatchOptions{Namespace: "shop"})
	if err != nil {
		log.Fatal(err)
	}
	go limits.RunWithContext(ctx)
	if err := informer.WaitForSync(ctx, limits); err != nil {
		log.Fatal(err)
	}
	fmt.Println(limits.Kind(), limits.List()[0].Name)
	// Output: LimitRange defaults
}

func ExampleNewClusterScopedInformer() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	client := fake.NewClientset(&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "batch"}, Value: 10})

	classes, err := informer.NewClusterScopedInformer(client.SchedulingV1().PriorityClasses,
		schedulingv1.SchemeGroupVersion.WithResource("priorityclasses"), &schedulingv1.PriorityClass{}, informer.WatchOptions{})
	if err != nil {
		log.Fatal(err)
	}
	go classes.RunWithContext(ctx)
	if err := informer.WaitForSync(ctx, classes); err != nil {
		log.Fatal(err)
	}
	fmt.Println(classes.List()[0].Value)
	// Output: 10
}

func ExampleNewCustomInformer() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	client := backupClient(backup("shop", "daily", int64(7))) // a dynamic client

	// Backup is a kubebuilder type.
	backups, err := informer.NewCustomInformer(client, schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "backups"},
		&Backup{}, informer.WatchOptions{})
	if err != nil {
		log.Fatal(err)
	}
	go backups.RunWithContext(ctx)
	if err := informer.WaitForSync(ctx, backups); err != nil {
		log.Fatal(err)
	}
	fmt.Println(backups.List()[0].Spec.Keep)
	// Output: 7
}

func ExampleInformer_Served() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	client := backupClient()
	client.PrependReactor("list", "backups", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewNotFound(backupResource.GroupResource(), "") // the CRD is not installed
	})

	backups, err := informer.NewDynamicInformer(client, backupResource, informer.WatchOptions{Optional: true})
	if err != nil {
		log.Fatal(err)
	}
	go backups.RunWithContext(ctx)
	fmt.Println(informer.WaitForSync(ctx, backups), backups.Served(), len(backups.List()))
	// Output: <nil> false 0
}

func ExampleInformer_ServedChanged() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	backups, err := informer.NewDynamicInformer(backupClient(), backupResource, informer.WatchOptions{Optional: true})
	if err != nil {
		log.Fatal(err)
	}
	go backups.RunWithContext(ctx)

	// Take the channel before each look at Served, so that no change falls between the two.
	for changed := backups.ServedChanged(); !backups.Served(); changed = backups.ServedChanged() {
		<-changed
	}
	fmt.Println("the CRD is installed")
	// Output: the CRD is installed
}

func ExampleInformer_Getter() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	client := fake.NewClientset(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}})
	services, err := informer.NewInformer(client, &corev1.Service{}, informer.WatchOptions{})
	if err != nil {
		log.Fatal(err)
	}
	go services.RunWithContext(ctx)
	if err := informer.WaitForSync(ctx, services); err != nil {
		log.Fatal(err)
	}

	get := services.Getter("shop") // what apply.Cached takes
	for _, name := range []string{"web", "db"} {
		_, err := get(name)
		fmt.Println(name, err)
	}
	// Output:
	// web <nil>
	// db services "db" not found
}

func ExampleNewMultiNamespace() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	client := fake.NewClientset(
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}},
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "blog", Name: "web"}},
	)

	pods, err := informer.NewMultiNamespace(func(opts informer.WatchOptions) (*informer.Informer[*corev1.Pod], error) {
		return informer.NewInformer(client, &corev1.Pod{}, opts)
	}, informer.WatchOptions{})
	if err != nil {
		log.Fatal(err)
	}
	go pods.RunWithContext(ctx)

	for _, namespaces := range [][]string{{"shop"}, {"shop", "blog"}} {
		if err := pods.SetNamespaces(namespaces...); err != nil {
			log.Fatal(err)
		}
		if err := informer.WaitForSync(ctx, pods); err != nil {
			log.Fatal(err)
		}
		_, err := pods.Get("blog", "web")
		fmt.Println(len(pods.List()), "pods; blog is watched:", !errors.Is(err, informer.ErrNotWatched))
	}
	// Output:
	// 1 pods; blog is watched: false
	// 2 pods; blog is watched: true
}

func ExampleMultiNamespace_FollowNamespaces() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	client := fake.NewClientset(
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", Labels: map[string]string{"backup": "on"}}},
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "blog"}},
	)

	pods, err := informer.NewMultiNamespace(func(opts informer.WatchOptions) (*informer.Informer[*corev1.Pod], error) {
		return informer.NewInformer(client, &corev1.Pod{}, opts)
	}, informer.WatchOptions{})
	if err != nil {
		log.Fatal(err)
	}
	if err := pods.FollowNamespaces(client, labels.SelectorFromSet(labels.Set{"backup": "on"})); err != nil {
		log.Fatal(err)
	}
	go pods.RunWithContext(ctx)
	if err := informer.WaitForSync(ctx, pods); err != nil {
		log.Fatal(err)
	}
	fmt.Println(pods.Namespaces())
	// Output: [shop]
}

// pullSecrets says that a ServiceAccount refers to its image pull Secrets.
var pullSecrets = enqueue.Reference[*corev1.ServiceAccount, *corev1.Secret]{
	Targets: func(account *corev1.ServiceAccount) (targets []enqueue.Target) {
		for _, secret := range account.ImagePullSecrets {
			targets = append(targets, enqueue.Target{Name: secret.Name})
		}
		return targets
	},
}

func ExampleNewReferenced() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	client := fake.NewClientset(
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}, ImagePullSecrets: []corev1.LocalObjectReference{{Name: "registry"}}},
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "registry"}},
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "none-of-our-business"}},
	)
	queue := workqueue.NewTyped[types.NamespacedName]()
	defer queue.ShutDown()

	accounts, err := informer.NewInformer(client, &corev1.ServiceAccount{}, informer.WatchOptions{})
	if err != nil {
		log.Fatal(err)
	}
	secrets, err := informer.NewReferenced(client, accounts, pullSecrets, queue.Add, informer.ReferencedOptions{})
	if err != nil {
		log.Fatal(err)
	}
	go accounts.RunWithContext(ctx)
	go secrets.RunWithContext(ctx)
	if err := informer.WaitForSync(ctx, accounts, secrets); err != nil {
		log.Fatal(err)
	}

	account, _ := queue.Get()
	secret, err := secrets.Get(ctx, account.Namespace, "registry")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(account, "reads", secret.Name, "from a cache of", len(secrets.List()))
	// Output: shop/web reads registry from a cache of 1
}

func ExampleWaitForSync_referrers() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	client := fake.NewClientset(
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}, ImagePullSecrets: []corev1.LocalObjectReference{{Name: "registry"}}},
	)
	queue := workqueue.NewTyped[types.NamespacedName]()
	defer queue.ShutDown()
	accounts, err := informer.NewInformer(client, &corev1.ServiceAccount{}, informer.WatchOptions{})
	if err != nil {
		log.Fatal(err)
	}
	secrets, err := informer.NewInformer(client, &corev1.Secret{}, informer.WatchOptions{})
	if err != nil {
		log.Fatal(err)
	}

	indexed, err := enqueue.Referrers(ctx, accounts, secrets, pullSecrets, queue.Add)
	if err != nil {
		log.Fatal(err)
	}
	go accounts.RunWithContext(ctx)
	go secrets.RunWithContext(ctx)
	fmt.Println(informer.WaitForSync(ctx, accounts, secrets, indexed), queue.Len())
	// Output: <nil> 1
}

func ExampleDigestOf() {
	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "settings"}, Data: map[string]string{"level": "info"}}
	password := &corev1.Secret{ // as read from the server, which gave it a UID
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db", UID: "6f1c2a9e-0d4b-4c57-9a31-5b8e7d20c3f4"},
		Data:       map[string][]byte{"password": []byte("1234")},
	}

	digest, err := informer.DigestOf(settings, password)
	if err != nil {
		log.Fatal(err)
	}
	var template corev1.PodTemplateSpec
	metav1.SetMetaDataAnnotation(&template.ObjectMeta, "example.com/config", digest)
	fmt.Println(template.Annotations)
	// Output: map[example.com/config:v1:17bb1147be83848ac5924a9046acf9b3]
}
