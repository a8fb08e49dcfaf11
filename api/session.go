package api

// SessionRequest is the body of POST /v1/session, by which the web page signs in.
type SessionRequest struct {
	Code string `json:"code"` // from a one-time link
}

// Session is the reply to a SessionRequest.
type Session struct {
	Token string `json:"token"` // the admin's
}
