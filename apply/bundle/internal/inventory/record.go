// Package inventory knows what is in a set. It reads and writes the parent of an
// ApplySet (KEP-3659), and finds the live members by their label.
//
// Clusters hold the parent's format for ever: docs/compatibility.md states it, and
// package bundle's testdata/inventory-v1.yaml pins it.
package inventory

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/cluster"
	"github.com/oarlock-go/oarlock/apply/bundle/internal/order"
)

const (
	// IDLabel marks an inventory.
	IDLabel = "applyset.kubernetes.io/id"
	// PartOfLabel marks a member.
	PartOfLabel = "applyset.kubernetes.io/part-of"
	// FieldManager writes inventories and members.
	FieldManager = "oarlock-bundle"
	// NamePrefix keeps an inventory from clashing with a ConfigMap of its own set.
	NamePrefix = "oarlock-bundle-"

	toolingAnnotation    = "applyset.kubernetes.io/tooling"
	kindsAnnotation      = "applyset.kubernetes.io/contains-group-kinds"
	namespacesAnnotation = "applyset.kubernetes.io/additional-namespaces"
	jobsAnnotation       = "oarlock-go.github.io/jobs"
	releaseAnnotation    = "oarlock-go.github.io/release"
	revisionAnnotation   = "oarlock-go.github.io/revision"

	// jobsKey is in the data only while the Jobs are too many for their annotation, and then takes its place.
	jobsKey = "jobs-v1"

	tooling        = "oarlock/v1"
	jobsVersion    = 1
	releaseVersion = 1
)

// ID is the ApplySet ID of the ConfigMap with this namespace and name.
func ID(namespace, name string) string {
	sum := sha256.Sum256([]byte(name + "." + namespace + ".ConfigMap."))
	return "applyset-" + base64.RawURLEncoding.EncodeToString(sum[:]) + "-v1"
}

// Record says where the members of a set can be.
type Record struct {
	Kinds      sets.Set[schema.GroupKind]
	Namespaces sets.Set[string]
	Jobs       map[string]string // "namespace/name" to JobHash
	Release    *Release          // nil if none is recorded; Merge and Without leave it alone

	// revision is a random value that a run replaces once it has changed members.
	revision string
}

// NewRecord returns a record of nothing.
func NewRecord() Record {
	return Record{Kinds: sets.New[schema.GroupKind](), Namespaces: sets.New[string](), Jobs: map[string]string{}}
}

// Add records the kind and namespace of a member. The namespace of a cluster-scoped one is empty.
func (r Record) Add(kind schema.GroupKind, namespace string) {
	r.Kinds.Insert(kind)
	if namespace != "" {
		r.Namespaces.Insert(namespace)
	}
}

// Without returns a copy of r that lacks the kinds, namespaces and Jobs of other.
func (r Record) Without(other Record) Record {
	rest := Record{r.Kinds.Difference(other.Kinds), r.Namespaces.Difference(other.Namespaces), maps.Clone(r.Jobs), r.Release, r.revision}
	maps.DeleteFunc(rest.Jobs, func(job, _ string) bool { return other.Jobs[job] != "" })
	return rest
}

// Clone returns a copy that shares nothing.
func (r Record) Clone() Record { return r.Without(Record{}) }

func (r Record) equal(other Record) bool { return r.sameMembers(other) && r.revision == other.revision }

func (r Record) sameMembers(other Record) bool {
	return r.Kinds.Equal(other.Kinds) && r.Namespaces.Equal(other.Namespaces) && maps.Equal(r.Jobs, other.Jobs) && reflect.DeepEqual(r.Release, other.Release)
}

// Merge adds the kinds, namespaces and Jobs of other.
func (r Record) Merge(other Record) {
	maps.Copy(r.Kinds, other.Kinds)
	maps.Copy(r.Namespaces, other.Namespaces)
	maps.Copy(r.Jobs, other.Jobs)
}

// Release is the latest install or upgrade of a set that has hooks, or an install that has not completed. It is replaced, and never changed.
type Release struct {
	Event  order.Event `json:"event"`
	Digest string      `json:"digest,omitempty"`
	// Secrets is a digest of the set's Secrets, under keys that are stored only in Secrets.
	Secrets string `json:"secrets,omitempty"`
	Done    bool   `json:"done,omitempty"`
	// Hooks says how far each hook's Job or Pod has come, until the release is done.
	Hooks map[string]HookState `json:"hooks,omitempty"`
}

// HookState is empty for a hook whose live object, if it has one, is from an earlier release.
type HookState string

// The other states.
const (
	Started   HookState = "started"
	Succeeded HookState = "succeeded"
)

// With returns a copy of r in which one hook has that state.
func (r Release) With(hook string, state HookState) *Release {
	hooks := map[string]HookState{}
	maps.Copy(hooks, r.Hooks)
	hooks[hook], r.Hooks = state, hooks
	return &r
}

// JobHash identifies what a Job was asked to do.
func JobHash(job *unstructured.Unstructured) (string, error) {
	data, err := json.Marshal(job.Object)
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:]), err
}

type jobList struct {
	Version int               `json:"version"`
	Jobs    map[string]string `json:"jobs"`
}

type storedRelease struct {
	Version int `json:"version"`
	Release
}

// annotations gives a nil value for an annotation that must be absent.
func (r Record) annotations(ownNamespace string) map[string]any {
	var kinds []string
	for kind := range r.Kinds {
		kinds = append(kinds, kind.String())
	}
	slices.Sort(kinds)
	annotations := map[string]any{
		toolingAnnotation:    tooling,
		kindsAnnotation:      strings.Join(kinds, ","),
		namespacesAnnotation: strings.Join(sets.List(r.Namespaces.Clone().Delete(ownNamespace)), ","),
		jobsAnnotation:       nil,
		releaseAnnotation:    nil,
	}
	if r.Release != nil {
		data, _ := json.Marshal(storedRelease{releaseVersion, *r.Release}) // It always encodes.
		annotations[releaseAnnotation] = string(data)
	}
	if r.revision != "" {
		annotations[revisionAnnotation] = r.revision
	}
	if len(r.Jobs) > 0 {
		data, _ := json.Marshal(jobList{jobsVersion, r.Jobs}) // A number and strings always encode.
		annotations[jobsAnnotation] = string(data)
	}
	return annotations
}

// Namespaces gives the namespaces that the parent of any tool's ApplySet spans.
func Namespaces(parent *unstructured.Unstructured) sets.Set[string] {
	return sets.New(split(parent.GetAnnotations()[namespacesAnnotation])...).Insert(parent.GetNamespace())
}

func split(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}

func overflow(parent *unstructured.Unstructured) string {
	return cluster.StringAt(parent.Object, "data", jobsKey)
}

var errLater = errors.New("a later release of oarlock wrote it: upgrade this program")

func decode(parent *unstructured.Unstructured) (Record, error) {
	annotations := parent.GetAnnotations()
	switch tool := annotations[toolingAnnotation]; {
	case parent.GetLabels()[IDLabel] != ID(parent.GetNamespace(), parent.GetName()):
		return Record{}, fmt.Errorf("%w: its label %s is missing or wrong", apply.ErrNotOwned, IDLabel)
	case !strings.HasPrefix(tool, "oarlock/"):
		return Record{}, fmt.Errorf("%w: it is managed by %q", apply.ErrNotOwned, tool)
	case tool != tooling:
		return Record{}, fmt.Errorf("unknown format %q: %w", tool, errLater)
	}
	kinds, ok := annotations[kindsAnnotation]
	if !ok {
		return Record{}, fmt.Errorf("the annotation %s is missing", kindsAnnotation)
	}
	record := NewRecord()
	record.Namespaces, record.revision = Namespaces(parent), annotations[revisionAnnotation]
	for _, kind := range split(kinds) {
		record.Kinds.Insert(schema.ParseGroupKind(kind))
	}
	if text, ok := annotations[jobsAnnotation]; ok || overflow(parent) != "" {
		var list jobList
		// A later version may have any shape, so its number comes before a type error.
		err := json.Unmarshal([]byte(cmp.Or(overflow(parent), text)), &list)
		if list.Version > jobsVersion {
			return Record{}, fmt.Errorf("unknown version %d of the annotation %s: %w", list.Version, jobsAnnotation, errLater)
		}
		if err != nil || list.Version != jobsVersion {
			return Record{}, fmt.Errorf("the annotation %s is damaged: removing it makes finished Jobs run once more", jobsAnnotation)
		}
		maps.Copy(record.Jobs, list.Jobs)
	}
	var err error
	if text, ok := annotations[releaseAnnotation]; ok {
		record.Release, err = decodeRelease(text)
	}
	return record, err
}

func decodeRelease(text string) (*Release, error) {
	var stored storedRelease
	switch err := json.Unmarshal([]byte(text), &stored); {
	case stored.Version > releaseVersion:
		return nil, fmt.Errorf("unknown version %d of the annotation %s: %w", stored.Version, releaseAnnotation, errLater)
	case err != nil || stored.Version != releaseVersion || stored.Event != order.Install && stored.Event != order.Upgrade:
		return nil, fmt.Errorf("the annotation %s is damaged: removing it may make the hooks of an upgrade run once more", releaseAnnotation)
	}
	return &stored.Release, nil
}

// CheckRoom fails if record is too large to be stored. It must fit in the annotations once the Jobs of leaving have gone.
func (s *Store) CheckRoom(record, leaving Record) error {
	if jobs, _ := record.annotations("")[jobsAnnotation].(string); len(jobs) > corev1.MaxSecretSize { // also a ConfigMap's limit
		return fmt.Errorf("inventory ConfigMap %s cannot record %d Jobs of this and earlier releases: first apply a release that it has recorded", s.Name, len(record.Jobs))
	}
	return s.checkAnnotations(record.Without(leaving))
}

// checkAnnotations fails if record does not fit beside the annotations that others have set.
func (s *Store) checkAnnotations(record Record) error {
	record.revision = newRevision()
	all := map[string]string{}
	if s.Object != nil {
		maps.Copy(all, s.Object.GetAnnotations())
	}
	for key, value := range record.annotations(s.Name.Namespace) {
		all[key], _ = value.(string)
	}
	if err := validation.ValidateAnnotationsSize(all); err != nil {
		return fmt.Errorf("inventory ConfigMap %s cannot record %d Jobs with a TTL and %d namespaces, so split the set: %w", s.Name, len(record.Jobs), len(record.Namespaces), err)
	}
	return nil
}

// newRevision returns a revision in format v1. It is only ever compared for equality.
func newRevision() string { return "v1-" + rand.Text() }
