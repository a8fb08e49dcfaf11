module example.com/sallyport-examples

go 1.26.0

require sallyport v0.0.0

require (
	github.com/gorilla/websocket v1.5.4-0.20250319132907-e064f32e3674 // indirect
	golang.org/x/net v0.64.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
)

replace sallyport => ../..
