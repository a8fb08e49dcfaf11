// Package page tests the web page in Chromium, against a real daemon.
package page
