package web

import (
	"io"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"sallyport/internal/egress/gate"
)

// BufferBody returns the request's body, or its first limit bytes, and leaves out to send all of it.
// The buffer grows only as bytes arrive, so the memory budget holds it back as it does any read.
func (x *Exchange) BufferBody(out *http.Request, limit int64) (string, error) {
	if x.upload == nil {
		return "", nil
	}
	x.WantBody(out)
	var text strings.Builder
	if _, err := io.Copy(&text, io.LimitReader(out.Body, limit)); err != nil {
		return "", gate.BadRequest("the request's body was cut short, or is malformed", "")
	}
	out.Body = bufferedBody{io.MultiReader(strings.NewReader(text.String()), out.Body), out.Body}
	return text.String(), nil
}

// WantBody lets a stage read out's body. The origin cannot be asked whether it wants the
// body, since nothing is sent without it.
func (x *Exchange) WantBody(out *http.Request) {
	if httpguts.HeaderValuesContainsToken(out.Header["Expect"], "100-continue") {
		x.interim.pass(http.StatusContinue, nil)
		delete(out.Header, "Expect")
	}
}

type bufferedBody struct {
	io.Reader
	io.Closer
}
