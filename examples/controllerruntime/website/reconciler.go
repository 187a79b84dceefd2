package website

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children"
	"github.com/oarlock-go/oarlock/ctrlruntime"
	"github.com/oarlock-go/oarlock/informer/enqueue"
	"github.com/oarlock-go/oarlock/rollout"
)

// FieldManager is the name under which the controller writes.
const FieldManager = "website-operator"

type reconciler struct {
	client     client.Client
	configMaps client.Reader // only those that a Website names
	children   *children.Applier
}

// Setup adds the controller to a manager.
func Setup(mgr ctrl.Manager) error {
	applier, err := children.New(ctrlruntime.FromManager(mgr), children.Options{
		FieldManager: FieldManager,
		Kinds:        []apply.Object{&appsv1.Deployment{}, &corev1.Service{}},
	})
	if err != nil {
		return err
	}
	configMaps, err := ctrlruntime.NewReferenced(mgr, enqueue.Reference[*Website, *corev1.ConfigMap]{
		Targets: func(site *Website) []enqueue.Target { return []enqueue.Target{{Name: site.Spec.ConfigMap}} },
	}, ctrlruntime.ReferencedOptions{})
	if err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&Website{}).
		Owns(&appsv1.Deployment{}).Owns(&corev1.Service{}).WatchesRawSource(configMaps).
		Complete(&reconciler{client: mgr.GetClient(), configMaps: configMaps, children: applier})
}

// Reconcile makes no request when nothing has changed.
func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	site := &Website{}
	if err := r.client.Get(ctx, request.NamespacedName, site); err != nil || site.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err) // The garbage collector takes the children.
	}

	set := r.children.For(site)
	status, err := r.converge(ctx, set, site)
	if err != nil {
		status = rollout.Status{Phase: rollout.Failed, Reason: "ApplyFailed", Message: err.Error()}
	}
	ready := Status{Conditions: []metav1.Condition{status.Condition("Ready", site.Generation)}}
	_, statusErr := children.UpdateStatus(ctx, set, &Website{Status: ready}, apply.Options{})
	return ctrl.Result{}, errors.Join(err, client.IgnoreNotFound(statusErr))
}

// converge never waits: the next change to the ConfigMap or a child queues the Website again.
func (r *reconciler) converge(ctx context.Context, set *children.Set, site *Website) (rollout.Status, error) {
	pages := &corev1.ConfigMap{}
	err := r.configMaps.Get(ctx, client.ObjectKey{Namespace: site.Namespace, Name: site.Spec.ConfigMap}, pages)
	if apierrors.IsNotFound(err) {
		return rollout.Status{Phase: rollout.Progressing, Reason: "ConfigMapMissing", Message: err.Error()}, nil
	}
	if err != nil {
		return rollout.Status{}, err
	}

	for _, child := range []client.Object{serviceFor(site), deploymentFor(site, pages)} {
		if _, err := children.Apply(ctx, set, child, apply.Options{}); err != nil {
			return rollout.Status{}, err
		}
	}
	report, err := set.Prune(ctx)
	if err != nil {
		return rollout.Status{}, err
	}
	// The report has what the writes returned. A cache may still hold the previous, finished rollout.
	return rollout.StatusOfAll(report.Objects(), rollout.StatusOptions{})
}
