package agentproto

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"sallyport/api/commands"
)

// CommandsLevel is that of an agent which takes a StopRequest and a stream's offsets. The first
// release's agent would ignore both, and has no route for its Level.
const CommandsLevel = 2

// Level is the reply to GET level.
type Level struct {
	Level int `json:"level"`
}

const (
	// MarkHeader holds a number that the launcher leaves with a process whose id the caller chose.
	// Every result and stream of that process has it again, so it outlasts the launcher.
	MarkHeader = "Sallyport-Mark"
	// PackedHeader asks for a PackedResult in place of a Result. The first release's agent ignores it.
	PackedHeader = "Sallyport-Packed"
)

// OutputPart is a run of output from one stream.
type OutputPart struct {
	Stderr bool
	Data   []byte
}

// ResultParts is a result whose output is still in the order of its arrival.
type ResultParts struct {
	commands.Result // without output
	Parts           []OutputPart
}

// Unpacked returns the result with its output.
func (r ResultParts) Unpacked() commands.Result {
	data, order := r.order()
	all := make([]byte, 0, data)
	for _, part := range r.Parts {
		all = append(all, part.Data...)
	}
	result, _ := PackedResult{Result: r.Result, Order: order, Data: all}.Unpack(commands.MaxOutput)
	return result
}

// order returns the length of the output, and its PackedResult.Order.
func (r ResultParts) order() (size int, order []byte) {
	for _, part := range r.Parts {
		run := uint64(len(part.Data)) << 1
		if part.Stderr {
			run |= 1
		}
		size, order = size+len(part.Data), binary.AppendUvarint(order, run)
	}
	return size, order
}

// Send replies with r as a PackedResult, without a copy of its output.
func (r ResultParts) Send(w http.ResponseWriter) {
	size, order := r.order()
	frame, _ := json.Marshal(PackedResult{Result: r.Result, Order: order, Data: []byte{}}) // it has only strings and numbers
	const end = `"}`
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(frame)+base64.StdEncoding.EncodedLen(size)))
	// If the client has gone, nobody is left to tell.
	_, _ = w.Write(frame[:len(frame)-len(end)])
	data := base64.NewEncoder(base64.StdEncoding, w)
	for _, part := range r.Parts {
		_, _ = data.Write(part.Data)
	}
	_ = data.Close()
	_, _ = io.WriteString(w, end)
}

// PackedResult has each byte of output once, in base64. In a Result one can take twelve bytes of JSON.
type PackedResult struct {
	commands.Result
	// Order has a varint for each run of Data: twice its length, plus one for stderr.
	Order []byte `json:"order"`
	Data  []byte `json:"data"` // the last field, for Send
}

// Unpack returns the result, unless its parts disagree or a stream has over limit bytes.
func (p PackedResult) Unpack(limit int64) (_ commands.Result, ok bool) {
	var sizes [2]int
	if !p.runs(func(stream int, run []byte) { sizes[stream] += len(run) }) || int64(max(sizes[0], sizes[1])) > limit {
		return commands.Result{}, false
	}
	r := p.Result
	r.Output = p.encode(len(p.Data), 0, 1)
	r.Stdout, r.Stderr = "", ""
	switch {
	case sizes[1] == 0:
		r.Stdout = r.Output
	case sizes[0] == 0:
		r.Stderr = r.Output
	default:
		r.Stdout, r.Stderr = p.encode(sizes[0], 0), p.encode(sizes[1], 1)
	}
	return r, true
}

// encode returns the runs of those streams, which have size bytes, and allocates only the result.
func (p PackedResult) encode(size int, streams ...int) string {
	var text strings.Builder
	to, flush := io.Writer(&text), func() error { return nil }
	if p.Encoding == commands.Base64 {
		encoder := base64.NewEncoder(base64.StdEncoding, &text)
		to, flush, size = encoder, encoder.Close, base64.StdEncoding.EncodedLen(size)
	}
	text.Grow(size)
	// A Builder's writes cannot fail.
	p.runs(func(stream int, run []byte) {
		if slices.Contains(streams, stream) {
			_, _ = to.Write(run)
		}
	})
	_ = flush()
	return text.String()
}

// runs visits the runs of Data, and reports whether Order accounts for exactly that.
func (p PackedResult) runs(visit func(stream int, run []byte)) bool {
	for len(p.Order) > 0 {
		run, n := binary.Uvarint(p.Order)
		if n <= 0 || run>>1 > uint64(len(p.Data)) {
			return false
		}
		visit(int(run&1), p.Data[:run>>1])
		p.Order, p.Data = p.Order[n:], p.Data[run>>1:]
	}
	return len(p.Data) == 0
}
