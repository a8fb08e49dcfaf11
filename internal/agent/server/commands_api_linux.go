package server

import "net/http"

func (s *server) commandRoutes(*http.ServeMux) {}
