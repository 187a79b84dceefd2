package keep_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/oarlock-go/oarlock/apply/internal/keep"
)

func TestHelmsPolicyIsReadAsHelmUninstallReadsIt(t *testing.T) {
	for policy, want := range map[string]bool{"keep": true, "Keep": true, " KEEP\n": true, "": false, "delete": false} {
		obj := &metav1.ObjectMeta{Annotations: map[string]string{"helm.sh/resource-policy": policy}}
		assert.Equal(t, want, keep.IsMarked(obj), "%q", policy)
	}
}
