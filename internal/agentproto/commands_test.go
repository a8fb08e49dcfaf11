package agentproto

import (
	"bytes"
	"runtime"
	"testing"

	"sallyport/api/commands"
)

func TestUnpackingAllocatesOnlyTheResult(t *testing.T) {
	out, errs := bytes.Repeat([]byte("o"), 1<<20), bytes.Repeat([]byte("e"), 1<<20)
	parts := ResultParts{Parts: []OutputPart{{Data: out[:1]}, {Stderr: true, Data: errs}, {Data: out[1:]}}}
	_, order := parts.order()
	data := bytes.Join([][]byte{out[:1], errs, out[1:]}, nil)
	for _, encoding := range []commands.Encoding{"", commands.Base64} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		r, ok := PackedResult{Result: commands.Result{Encoding: encoding}, Order: order, Data: data}.Unpack(commands.MaxOutput)
		runtime.ReadMemStats(&after)
		if !ok || r.Output != encoding.Encode(data) || r.Stdout != encoding.Encode(out) || r.Stderr != encoding.Encode(errs) {
			t.Errorf("with the encoding %q the result is wrong", encoding)
		}
		if took, size := int(after.TotalAlloc-before.TotalAlloc), len(r.Output+r.Stdout+r.Stderr); took > size+size/10 {
			t.Errorf("with the encoding %q, %d bytes were allocated for %d", encoding, took, size)
		}
	}
}
