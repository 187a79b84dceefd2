package rollout_test

import (
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryReasonIsExportedAndDocumented(t *testing.T) {
	files, err := filepath.Glob("internal/*/*.go")
	require.NoError(t, err)
	exported, documented := readFile(t, "reasons.go"), readFile(t, "../docs/rollout.md")
	var count int
	for _, file := range files {
		for _, m := range regexp.MustCompile(`(?m)^\tReason(\w+) += "(\w+)"$`).FindAllStringSubmatch(readFile(t, file), -1) {
			count++
			assert.Equal(t, m[1], m[2], "a reason's value is its name")
			assert.Regexp(t, `\tReason`+m[1]+` += \w+\.Reason`+m[1]+`\b`, exported)
			assert.True(t, regexp.MustCompile("`"+m[1]+"`").MatchString(documented), "%s is not in the docs", m[1])
		}
	}
	assert.Len(t, regexp.MustCompile(`(?m)^\tReason\w+ +=`).FindAllString(exported, -1), count)
}
