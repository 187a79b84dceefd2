package database

import (
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/kubernetes"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children"
	"github.com/oarlock-go/oarlock/ctrlruntime"
	"github.com/oarlock-go/oarlock/informer/enqueue"
)

// FieldManager is the name under which the controller writes.
const FieldManager = "database-operator"

// Setup adds the controller to a manager. It serves the namespaces that the manager's cache watches.
func Setup(mgr ctrl.Manager) error {
	observe := ctrlruntime.Observers(ctrlruntime.Events(mgr.GetEventRecorder(FieldManager)), ctrlruntime.Metrics(FieldManager))
	applier, err := children.New(ctrlruntime.FromManager(mgr), children.Options{FieldManager: FieldManager, Kinds: kinds, Observe: observe})
	secrets, secretsErr := ctrlruntime.NewReferenced(mgr, enqueue.Reference[*Database, *corev1.Secret]{Targets: tlsSecretOf}, ctrlruntime.ReferencedOptions{})
	if err := errors.Join(err, secretsErr); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&Database{}).
		WatchesRawSource(ctrlruntime.Children(mgr, applier, &Database{})).WatchesRawSource(secrets).
		Complete(&reconciler{mgr.GetClient(), kubernetes.NewForConfigOrDie(mgr.GetConfig()), secrets, applier})
}

// kinds has every kind that is, or once was, a child.
var kinds = []apply.Object{&corev1.Secret{}, &corev1.ServiceAccount{}, &rbacv1.ClusterRoleBinding{}, &corev1.Service{}, &batchv1.Job{}, &appsv1.StatefulSet{}, newMonitor()}

func tlsSecretOf(db *Database) []enqueue.Target { return []enqueue.Target{{Name: db.Spec.TLSSecret}} }
