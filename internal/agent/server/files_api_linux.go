package server

import "net/http"

func (s *server) fileRoutes(*http.ServeMux) {}
