package files_test

import (
	"testing"

	"sallyport/api/files"
)

func TestOnlyTextIsSentAsText(t *testing.T) {
	for content, want := range map[string]string{
		"": "", "naïve\n": "", "\x1b[1mbold\x1b[0m": "", "caf\xe9": files.Base64, "a\x00b": files.Base64,
	} {
		data := files.DataOf([]byte(content))
		if decoded, err := data.Bytes(); data.Encoding != want || string(decoded) != content || err != nil {
			t.Errorf("%q has the encoding %q, and comes back as %q (%v)", content, data.Encoding, decoded, err)
		}
	}
}

// A released type that == takes must stay so.
func TestPackRequestsCanBeCompared(t *testing.T) {
	plain := files.PackRequest{Path: "a"}
	if seen := map[files.PackRequest]bool{plain: true}; !seen[files.PackRequest{Path: "a"}] || seen[plain.Excluding("*.o")] {
		t.Error("requests compare wrongly")
	}
}
