package encode

import (
	"encoding/base64"
	"fmt"
)

// foldStringData moves stringData into data. The server stores only data, so a
// key applied through stringData could never be removed. A value of the wrong
// type is refused here, because the server's refusal would quote it.
func foldStringData(secret map[string]any) error {
	data := map[string]any{}
	for _, field := range []string{"data", "stringData"} {
		values, ok := secret[field].(map[string]any)
		if !ok && secret[field] != nil {
			return fmt.Errorf("%s must be a map", field)
		}
		for key, value := range values {
			text, ok := value.(string)
			if !ok {
				return fmt.Errorf("%s[%q] must be a string: quote it", field, key)
			}
			if field == "stringData" {
				text = base64.StdEncoding.EncodeToString([]byte(text))
			} else if _, err := base64.StdEncoding.DecodeString(text); err != nil {
				return fmt.Errorf("data[%q] must be base64: plain text belongs in stringData", key)
			}
			data[key] = text
		}
		delete(secret, field)
	}
	if len(data) > 0 {
		secret["data"] = data
	}
	return nil
}
