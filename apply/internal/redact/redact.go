// Package redact keeps a Secret's values out of errors that echo them.
package redact

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	// window is the shortest part of a longer value that counts as an echo.
	window = 8
	// A value shorter than minSubstring counts only as a whole word, since it occurs in most texts.
	minSubstring = 4
	mark         = "[redacted]"
)

// Error returns err without the values of the given Secret contents. The
// result keeps err's API status and answers errors.Is, but cannot be unwrapped
// to the original text.
func Error(err error, secrets ...map[string]any) error {
	var forms []string
	for _, secret := range secrets {
		for name, value := range secret {
			if name != "metadata" && name != "type" && name != "kind" && name != "apiVersion" && name != "immutable" {
				forms = appendForms(forms, value)
			}
		}
	}
	clean := &redacted{text: scrub(err.Error(), forms), is: func(target error) bool { return errors.Is(err, target) }}

	var apiStatus apierrors.APIStatus
	if !errors.As(err, &apiStatus) && clean.text == err.Error() {
		return err // such as a network error, whose type callers inspect
	}
	if apiStatus != nil {
		status := new(apiStatus.Status()).DeepCopy()
		status.Message = scrub(status.Message, forms)
		if status.Details != nil {
			for i, cause := range status.Details.Causes {
				status.Details.Causes[i].Message = scrub(cause.Message, forms)
			}
		}
		clean.status = &apierrors.StatusError{ErrStatus: *status}
	}
	return clean
}

type redacted struct {
	text   string
	status error
	is     func(error) bool
}

func (r *redacted) Error() string        { return r.text }
func (r *redacted) Unwrap() error        { return r.status }
func (r *redacted) Is(target error) bool { return r.is(target) }

// appendForms adds the ways in which a server or a webhook prints each leaf of value.
func appendForms(forms []string, value any) []string {
	switch value := value.(type) {
	case map[string]any:
		for _, child := range value {
			forms = appendForms(forms, child)
		}
		return forms
	case []any:
		for _, child := range value {
			forms = appendForms(forms, child)
		}
		return forms
	}
	text := fmt.Sprint(value)
	forms = append(forms, text)
	if plain, err := base64.StdEncoding.DecodeString(text); err == nil {
		text = string(plain)
	}
	quoted := strconv.Quote(text)
	escaped, _ := json.Marshal(text)
	return append(forms, text, quoted[1:len(quoted)-1], string(escaped[1:len(escaped)-1]),
		strings.Trim(fmt.Sprintf("%d", []byte(text)), "[]"), strings.TrimPrefix(fmt.Sprintf("%#v", []byte(text)), "[]byte"))
}

// stock matches the server's fixed refusals. They never quote content, and hiding
// a word in a known text would both spoil it and give that word away.
var stock = regexp.MustCompile(`^(namespaces "[\w-]+" not found|secrets "[\w.-]+" is forbidden: (` +
	`User "[^"]*" cannot \w+ resource "secrets" in API group "" in the namespace "[\w-]+"|` +
	`unable to create new content in namespace [\w-]+ because it is being terminated))$`)

func scrub(text string, forms []string) string {
	if stock.MatchString(text) {
		return text
	}
	starts := map[string][]int{}
	for i := 0; i+window <= len(text); i++ {
		starts[text[i:i+window]] = append(starts[text[i:i+window]], i)
	}
	hidden := make([]bool, len(text))
	hide := func(from, to int) {
		for i := from; i < to; i++ {
			hidden[i] = true
		}
	}
	for _, form := range forms {
		for i := 0; i+window <= len(form); i++ {
			for _, start := range starts[form[i:i+window]] {
				hide(start, start+window)
			}
			delete(starts, form[i:i+window])
		}
		if form != "" && len(form) < window {
			for _, match := range shortPattern(form).FindAllStringSubmatchIndex(text, -1) {
				hide(match[2], match[3])
			}
		}
	}

	var clean strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			clean.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			clean.WriteString(mark)
		}
	}
	return clean.String()
}

func shortPattern(form string) *regexp.Regexp {
	pattern := "(" + regexp.QuoteMeta(strings.ToValidUTF8(form, "\uFFFD")) + ")"
	if len(form) < minSubstring {
		pattern = `(?:^|\W)` + pattern + `(?:\b|\W|$)`
	}
	return regexp.MustCompile(pattern)
}
