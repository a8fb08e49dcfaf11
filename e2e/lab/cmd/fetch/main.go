// Fetch prints what each URL answers, as an ordinary Go program would get it:
//
//	fetch AUTHORIZATION URL...
package main

import (
	"io"
	"log"
	"net/http"
	"os"
)

func main() {
	for _, url := range os.Args[2:] {
		if err := fetch(url, os.Args[1]); err != nil {
			log.Fatal(err)
		}
	}
}

func fetch(url, authorization string) error {
	req, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", authorization)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, err = io.Copy(os.Stdout, resp.Body)
	return err
}
