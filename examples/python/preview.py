"""Starts a web server in a sandbox, and fetches a page from it."""

from urllib.request import urlopen

from sallyport import Sandbox

with Sandbox("python:3.13-slim") as box:
    box.files.write("site/index.html", "<h1>Hello from the sandbox</h1>")
    with box.start(["python", "-u", "-m", "http.server", "-b", "127.0.0.1", "8000"], cwd="site") as server:
        for chunk in server:
            if "Serving" in chunk.data:
                break
        with box.forward(8000) as local, urlopen(local.url) as page:
            print(page.read().decode())
