package database

import (
	"cmp"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children"
	"github.com/oarlock-go/oarlock/informer"
	"github.com/oarlock-go/oarlock/rollout"
)

type reconciler struct {
	client    client.Client
	clientset kubernetes.Interface
	secrets   client.Reader // only those that a Database names
	children  *children.Applier
}

// Reconcile makes no request when nothing has changed. It never waits: the next
// change to a child or to the TLS Secret queues the Database again.
func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	db := &Database{}
	if err := r.client.Get(ctx, request.NamespacedName, db); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	set := r.children.For(db)

	// The garbage collector cannot delete a cluster-scoped child of a namespaced owner.
	if terminating, err := set.Finalize(ctx, "example.com/cluster-scoped-children"); terminating || err != nil {
		return ctrl.Result{}, err
	}

	next, err := r.converge(ctx, set, db)
	if err != nil {
		next.Status = rollout.Status{Phase: rollout.Failed, Reason: "ApplyFailed", Message: err.Error()}
	}
	ready := Status{Conditions: []metav1.Condition{next.Status.Condition("Ready", db.Generation)}}
	_, statusErr := children.UpdateStatus(ctx, set, &Database{Status: ready}, apply.Options{})
	if err := errors.Join(err, client.IgnoreNotFound(statusErr)); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: next.RetryAfter}, nil
}

func (r *reconciler) converge(ctx context.Context, set *children.Set, db *Database) (rollout.ReplaceResult, error) {
	tls := &corev1.Secret{}
	err := r.secrets.Get(ctx, client.ObjectKey{Namespace: db.Namespace, Name: db.Spec.TLSSecret}, tls)
	if apierrors.IsNotFound(err) { // No Prune, so every child stays as it is.
		return rollout.ReplaceResult{Status: rollout.Status{Phase: rollout.Progressing, Reason: "SecretMissing", Message: err.Error()}}, nil
	}
	if err != nil {
		return rollout.ReplaceResult{}, err
	}
	tlsDigest, err := informer.DigestOf(informer.OnlyKeys(tls, corev1.TLSCertKey, corev1.TLSPrivateKeyKey))
	if err != nil {
		return rollout.ReplaceResult{}, err
	}

	applyChildren(ctx, set, db, tlsDigest)
	report, err := set.Prune(ctx) // After a failed Apply it deletes nothing, and returns that error.
	if err != nil {
		return rollout.ReplaceResult{}, err
	}
	return rollout.ReplaceNextOfAll(ctx, r.clientset, report.Objects(), rollout.ReplaceOptions{Order: primaryLast})
}

// primaryLast keeps a rollout to one failover.
func primaryLast(a, b *corev1.Pod) int { return cmp.Compare(a.Labels[Primary], b.Labels[Primary]) }

// applyChildren leaves its errors to the Set, which collects them for Prune.
func applyChildren(ctx context.Context, set *children.Set, db *Database, tlsDigest string) {
	if _, err := children.Apply(ctx, set, passwordFor(db), apply.Options{Initial: []string{"data.password"}}); err != nil {
		return
	}
	for _, child := range append(identityFor(db), servicesFor(db)...) {
		_, _ = children.Apply(ctx, set, child, apply.Options{}) // One child's failure does not hold up the others.
	}
	_, _ = children.ApplyIfServed(ctx, set, monitorFor(db), apply.Options{})

	// The StatefulSet gets an image only after that image's Job has succeeded. Until then the Job keeps the Database from being ready.
	job, err := children.Apply(ctx, set, upgradeCheckFor(db), apply.Options{})
	if err != nil {
		return
	}
	if check, err := rollout.StatusOf(job.Object); err == nil && check.Phase == rollout.Complete {
		_, _ = children.Apply(ctx, set, statefulSetFor(db, tlsDigest), apply.Options{GrowClaims: true})
	} else {
		set.Keep(statefulSetFor(db, tlsDigest))
	}
}
