package encode

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// Patch returns body as JSON that means the same when it is read as YAML, as
// the server reads an apply. YAML refuses or folds a few characters that JSON
// leaves bare, so those are escaped.
func Patch(body any) ([]byte, error) {
	// Escaping <, > and & would make a document of markup several times larger.
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(body)
	data := bytes.TrimSpace(buffer.Bytes())
	if err != nil || !bytes.ContainsFunc(data, unsafeInYAML) {
		return data, err
	}
	var escaped bytes.Buffer
	for _, r := range string(data) {
		if unsafeInYAML(r) {
			fmt.Fprintf(&escaped, `\u%04x`, r)
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.Bytes(), nil
}

func unsafeInYAML(r rune) bool {
	return r >= 0x7f && r <= 0x9f || r == 0xfeff || r == 0xfffe || r == 0xffff
}
