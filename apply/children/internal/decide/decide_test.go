package decide

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/oarlock-go/oarlock/apply"
	"github.com/oarlock-go/oarlock/apply/children/internal/owner"
	"github.com/oarlock-go/oarlock/apply/internal/mark"
)

func TestJudge(t *testing.T) {
	db := mark.Owner{ID: mark.ID{Kind: schema.GroupKind{Group: "example.com", Kind: "Database"}, Namespace: "shop", Name: "db"}, Version: "v1", UID: "1"}
	const secret, claim = "Secret", "PersistentVolumeClaim"
	type change = func(*metav1.ObjectMeta)
	unreferenced := func(m *metav1.ObjectMeta) { m.OwnerReferences = nil }
	detached := func(m *metav1.ObjectMeta) {
		m.OwnerReferences, m.Annotations[mark.DetachedKey] = nil, mark.DetachedValue
	}
	annotated := func(m *metav1.ObjectMeta) { m.Annotations["helm.sh/resource-policy"] = "keep" }
	unmarked := func(manager, fields string) change {
		return func(m *metav1.ObjectMeta) {
			m.Annotations, m.Labels = nil, nil
			m.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: manager, FieldsV1: metav1.NewFieldsV1(fields)}}
		}
	}
	const reference = `{"f:metadata":{"f:ownerReferences":{"k:{\"uid\":\"1\"}":{}}}}`
	going := owner.State{Terminating: true}

	for name, tc := range map[string]struct {
		kind          string
		change        change
		state         owner.State
		occasion      Occasion
		allowDataLoss bool
		want          Verdict
	}{
		"unwanted":             {kind: secret, want: Verdict{Delete, "", true}},
		"kept":                 {kind: secret, occasion: Kept, want: Verdict{Leave, apply.ReasonKept, true}},
		"terminating":          {kind: claim, change: func(m *metav1.ObjectMeta) { m.DeletionTimestamp = &metav1.Time{} }, want: Verdict{Leave, apply.ReasonTerminating, true}},
		"a copy":               {kind: secret, change: func(m *metav1.ObjectMeta) { m.Annotations = nil }},
		"only a dependent":     {kind: secret, change: func(m *metav1.ObjectMeta) { m.Annotations, m.Labels, m.OwnerReferences[0].Controller = nil, nil, nil }},
		"annotated":            {kind: secret, change: annotated, allowDataLoss: true, want: Verdict{Detach, apply.ReasonKeepAnnotation, true}},
		"data":                 {kind: claim, want: Verdict{Detach, apply.ReasonHoldsData, true}},
		"kept data":            {kind: claim, occasion: Kept, want: Verdict{Detach, apply.ReasonKept, true}},
		"detached data":        {kind: claim, change: detached, state: going, want: Verdict{Leave, apply.ReasonHoldsData, true}},
		"data that may go":     {kind: claim, change: detached, state: going, allowDataLoss: true, want: Verdict{Delete, "", true}},
		"orphaned data":        {kind: claim, change: unreferenced, state: going, allowDataLoss: true, want: Verdict{Leave, apply.ReasonOrphaned, true}},
		"while orphaning":      {kind: secret, change: detached, state: owner.State{Terminating: true, Orphaning: true}, want: Verdict{Leave, apply.ReasonOrphaned, true}},
		"restored":             {kind: secret, change: unreferenced, want: Verdict{Delete, "", true}},
		"earlier code's":       {kind: secret, change: unmarked("old", reference), want: Verdict{Delete, "", true}},
		"another controller's": {kind: secret, change: unmarked("other", reference), occasion: Finalized, want: Verdict{Leave, apply.ReasonNotOwned, false}},
		"only edited by us":    {kind: secret, change: unmarked("old", `{"f:data":{}}`), want: Verdict{Leave, apply.ReasonNotOwned, false}},
		"another's data":       {kind: claim, change: unmarked("other", reference), want: Verdict{Leave, apply.ReasonNotOwned, false}},
		"the same, at the end": {kind: claim, change: unmarked("other", reference), occasion: Finalized, want: Verdict{Detach, apply.ReasonHoldsData, false}},
	} {
		id := mark.ID{Kind: schema.GroupKind{Kind: tc.kind}, Namespace: "shop", Name: "child"}
		child := &metav1.ObjectMeta{
			Namespace: id.Namespace, Name: id.Name,
			Labels:          map[string]string{mark.Key: db.Label()},
			Annotations:     map[string]string{mark.Key: mark.Mark{Owner: db.ID, Child: id, Manager: "operator"}.String()},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: db.APIVersion(), Kind: "Database", Name: "db", UID: "1", Controller: new(true)}},
		}
		if tc.change != nil {
			tc.change(child)
		}
		policy := Policy{Manager: "operator", PreviousManagers: []string{"old"}, AllowDataLoss: tc.allowDataLoss}
		assert.Equal(t, tc.want, policy.Judge(db, tc.state, id, child, tc.occasion), name)
	}
}
