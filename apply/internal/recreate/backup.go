package recreate

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/oarlock-go/oarlock/apply/internal/deletion"
	"github.com/oarlock-go/oarlock/apply/internal/encode"
	"github.com/oarlock-go/oarlock/apply/internal/ownership"
	"github.com/oarlock-go/oarlock/apply/internal/plan"
	"github.com/oarlock-go/oarlock/apply/internal/server"
	"github.com/oarlock-go/oarlock/internal/absence"
	"github.com/oarlock-go/oarlock/internal/object"
)

// The backup is a stored format, which docs/compatibility.md describes.
const (
	// BackupPrefix starts the name of every backup.
	BackupPrefix = "oarlock-backup-v1-"
	backupType   = "oarlock-go.github.io/backup"
	backupKey    = "object"
	setKey       = "statefulSet"
)

// setState is what the backup holds besides an old StatefulSet.
type setState struct {
	Sizes           map[string]resource.Quantity `json:"sizes,omitempty"`           // of the claim templates that grow, by name
	CurrentTemplate map[string]any               `json:"currentTemplate,omitempty"` // of the pods that a partition holds back
	OwnedClaims     []types.UID                  `json:"ownedClaims,omitempty"`     // those that the new set must be made the owner of
	Revision        string                       `json:"revision,omitempty"`        // the old set's latest, by name
}

var errNoSecrets = errors.New("the client reaches none: use a clientset or apply.ClientFor, and for a cluster-scoped object a bundle")

// backups returns the Server for the object's backup.
func (r *Recreator) backups() *server.Server {
	id := sha256.Sum256([]byte(r.Desired.GVK.GroupKind().String() + "/" + r.Server.Like.GetName()))
	name := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s%.10x", BackupPrefix, id)}}
	return &server.Server{Client: r.Secrets, Like: name, GVK: corev1.SchemeGroupVersion.WithKind("Secret"), Force: true}
}

// whole returns a copy of the old object with its kind and managedFields.
func (r *Recreator) whole() *unstructured.Unstructured {
	old := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(r.old.Content)}
	old.SetGroupVersionKind(r.Desired.GVK)
	old.SetManagedFields(r.old.Entries)
	return old
}

// storeBackup writes the old object into a Secret, which goes when the old object's owners do.
func (r *Recreator) storeBackup(ctx context.Context, backups *server.Server) (object.Object, error) {
	old := r.whole()
	old.SetUID(r.old.Object.GetUID())
	old.SetResourceVersion(r.old.Object.GetResourceVersion()) // so that each attempt's backup is a new version of the Secret
	data, err := json.Marshal(old.Object)
	if err != nil {
		return nil, err
	}
	values := map[string]any{backupKey: base64.StdEncoding.EncodeToString(data)}
	if r.Desired.Is("StatefulSet.apps") {
		data, _ = json.Marshal(r.set) // it holds only what the server has sent as JSON
		values[setKey] = base64.StdEncoding.EncodeToString(data)
	}
	secret := &unstructured.Unstructured{Object: map[string]any{"type": backupType, "data": values}}
	secret.SetGroupVersionKind(backups.GVK)
	secret.SetName(backups.Like.GetName())
	secret.SetAnnotations(map[string]string{backupType + "-of": r.Desired.GVK.Kind + " " + old.GetName()})
	if r.BackupLabels != nil {
		labels, err := r.BackupLabels()
		if err != nil {
			return nil, err
		}
		secret.SetLabels(labels)
	}
	secret.SetOwnerReferences(plainOwners(old)) // it is nobody's child, so nothing prunes it
	backups.Redact(secret.Object)
	backups.Redact(r.old.Content)
	return backups.Apply(ctx, secret.Object, ownership.Recreator)
}

// plainOwners returns references to the owners of obj that neither control nor block.
func plainOwners(obj metav1.Object) []metav1.OwnerReference {
	owners := slices.Clone(obj.GetOwnerReferences())
	for i := range owners {
		owners[i].Controller, owners[i].BlockOwnerDeletion = nil, nil
	}
	return owners
}

// rehearseBackup returns an error unless a backup can be stored, read and deleted.
func (r *Recreator) rehearseBackup(ctx context.Context) error {
	if r.Secrets == nil {
		return errNoSecrets
	}
	backups := r.backups()
	backups.DryRun = true
	if _, err := r.storeBackup(ctx, backups); err != nil {
		return err
	}
	if _, err := backups.Get(ctx); err != nil && !backups.IsObjectNotFound(err) {
		return err
	}
	if err := backups.Delete(ctx, metav1.DeleteOptions{}); !backups.IsObjectNotFound(err) {
		return err
	}
	return nil
}

// loadBackup returns the object that the backup holds, or nil if there is no backup.
func (r *Recreator) loadBackup(ctx context.Context) (*plan.Live, error) {
	r.set = setState{}
	if r.Secrets == nil {
		return nil, nil
	}
	backups := r.backups()
	secret, err := backups.Get(ctx)
	switch {
	case absence.Proven(err, backups.Like.GetName()), apierrors.IsForbidden(err) && !apierrors.IsUnexpectedServerError(err), meta.IsNoMatchError(err):
		return nil, nil // a caller that cannot read a backup has never stored one
	case err != nil:
		return nil, fmt.Errorf("look for its backup: %w", absence.Doubt(err))
	}
	r.saved = secret
	old, err := r.decodeBackup(secret, &r.set)
	if err != nil { // which may quote a value
		return nil, fmt.Errorf("its backup, the Secret %s, holds no %s of this name and version; delete it to start afresh", secret.GetName(), r.Desired.GVK.Kind)
	}
	live, err := plan.NewLive(old, r.Manager)
	if err == nil {
		r.Server.Redact(live.Content)
	}
	return live, err
}

func (r *Recreator) decodeBackup(secret object.Object, set *setState) (object.Object, error) {
	typed, err := encode.Convert(secret, new(corev1.Secret), nil)
	if err != nil {
		return nil, err
	}
	old := &unstructured.Unstructured{}
	if old.UnmarshalJSON(typed.Data[backupKey]) != nil || old.GroupVersionKind() != r.Desired.GVK || old.GetName() != r.Server.Like.GetName() {
		return nil, errors.New("another object")
	}
	// An owner that has let go of the backup is gone, and a reference to it would have the new object collected.
	old.SetOwnerReferences(slices.DeleteFunc(old.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return !isOwnedBy(secret, ref.UID) }))
	if data := typed.Data[setKey]; data != nil {
		if err := json.Unmarshal(data, set); err != nil {
			return nil, err
		}
	}
	return encode.Into(r.Server.Like, old.Object)
}

// Supersede deletes the backup of an earlier object, in whose place someone else has created live.
// Otherwise its values would come back once live is deleted. If the two differ in an initial value, a person must choose.
func (r *Recreator) Supersede(ctx context.Context, live *plan.Live) (err error) {
	if r.old, err = r.loadBackup(ctx); r.old == nil || r.old.Object.GetUID() == live.Object.GetUID() {
		return err
	}
	if !r.Desired.KeepsInitialValues(r.old, live) {
		return fmt.Errorf("%w while a recreation was unfinished; delete it to get the earlier values back, or the Secret %s to keep these", errOtherValues, r.saved.GetName())
	}
	return r.deleteBackup(ctx, false)
}

// deleteBackup deletes the backup that was stored or loaded, but not one that a later attempt has put in its place.
// Once the old object is replaced, it also deletes a backup of that object which a slower process has stored meanwhile.
func (r *Recreator) deleteBackup(ctx context.Context, replaced bool) error {
	if r.saved == nil {
		return nil
	}
	if err := r.unsharePods(ctx, r.old.Object); err != nil {
		return err
	}
	isSpent := func(secret object.Object) bool {
		old, err := r.decodeBackup(secret, new(setState))
		return secret.GetResourceVersion() == r.saved.GetResourceVersion() || replaced && err == nil && old.GetUID() == r.old.Object.GetUID()
	}
	if _, err := deletion.If(ctx, r.Secrets, r.saved.GetName(), isSpent, metav1.DeleteOptions{}); err != nil {
		return fmt.Errorf("delete its backup, the Secret %s: %w", r.saved.GetName(), err)
	}
	r.saved = nil
	return nil
}
