package database

import (
	"context"
	"errors"
	"fmt"
	"log"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlfake "sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/applytest"
	"github.com/oarlock-go/oarlock/apply/children"
	"github.com/oarlock-go/oarlock/ctrlruntime"
	"github.com/oarlock-go/oarlock/rollout"
)

// Reconciler is the one in the README.
type Reconciler struct {
	client   client.Client
	children *children.Applier
}

type DatabaseStatus = Status

func (r *Reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	db := &Database{}
	if err := r.client.Get(ctx, request.NamespacedName, db); err != nil || db.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err) // the garbage collector takes the children
	}
	set := r.children.For(db)
	for _, child := range childrenOf(db) { // plain structs: a StatefulSet, a Service...
		if _, err := children.Apply(ctx, set, child, apply.Options{}); err != nil {
			break // Prune returns this error, and deletes nothing
		}
	}
	report, pruneErr := set.Prune(ctx) // deletes the children that are no longer wanted
	verdict, err := rollout.StatusOfAll(report.Objects(), rollout.StatusOptions{})
	if err = errors.Join(pruneErr, err); err != nil {
		verdict = rollout.Status{Phase: rollout.Failed, Reason: "ApplyFailed", Message: err.Error()}
	}
	status := DatabaseStatus{Conditions: []metav1.Condition{verdict.Condition("Ready", db.Generation)}}
	_, statusErr := children.UpdateStatus(ctx, set, &Database{Status: status}, apply.Options{})
	return ctrl.Result{}, errors.Join(err, client.IgnoreNotFound(statusErr))
}

func childrenOf(db *Database) []client.Object {
	return append(servicesFor(db), statefulSetFor(db, ""))
}

func newFakeClient(scheme *runtime.Scheme, db *Database) client.Client {
	return ctrlfake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(db).WithObjects(db).
		WithRESTMapper(testrestmapper.TestOnlyStaticRESTMapper(scheme)). // so that a child without its namespace fails here too
		WithTypeConverters(applytest.TypeConverters()...).               // so that it can apply a NetworkPolicy
		Build()
}

func Example() {
	ctx, scheme := context.Background(), runtime.NewScheme()
	db := &Database{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "orders"}, Spec: Spec{Replicas: 1}}
	err := errors.Join(clientgoscheme.AddToScheme(scheme), AddToScheme(scheme))
	c := newFakeClient(scheme, db)
	applier, newErr := children.New(ctrlruntime.FromClient(c), children.Options{
		FieldManager: FieldManager,
		Kinds:        []apply.Object{&appsv1.StatefulSet{}, &corev1.Service{}},
	})
	r := &Reconciler{client: c, children: applier}
	_, reconcileErr := r.Reconcile(ctx, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(db)})
	if err := errors.Join(err, newErr, reconcileErr, c.Get(ctx, client.ObjectKeyFromObject(db), db)); err != nil {
		log.Fatal(err)
	}
	ready := db.Status.Conditions[0]
	fmt.Println(ready.Type, ready.Status, ready.Message)
	// Output: Ready False StatefulSet shop/orders: 0 of 1 pods are updated
}
