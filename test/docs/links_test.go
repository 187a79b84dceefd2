package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

var (
	anyBlock    = regexp.MustCompile("(?ms)^ *```.*?^ *```|`[^`\n]*`")
	localLink   = regexp.MustCompile(`\]\(([^:#)\s]*)(?:#([^)\s]+))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

func TestLinksLeadToAFileAndItsHeading(t *testing.T) {
	for _, page := range pages(t) {
		for _, link := range localLink.FindAllStringSubmatch(anyBlock.ReplaceAllString(read(t, page), ""), -1) {
			target, anchor := page, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); assert.NoError(t, err, page) && anchor != "" {
				assert.True(t, anchorsOf(read(t, target))[anchor], "%s: %s has no heading #%s", page, target, anchor)
			}
		}
	}
}

// anchorsOf names the headings as GitHub does.
func anchorsOf(text string) map[string]bool {
	anchors := map[string]bool{}
	for _, line := range heading.FindAllStringSubmatch(text, -1) {
		anchors[strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(line[1]), ""), " ", "-")] = true
	}
	return anchors
}
