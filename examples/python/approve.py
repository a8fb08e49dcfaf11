"""Decides from code what a sandbox may reach, and lists what it tried."""

from sallyport import Prompt, Sandbox

FETCH = "import sys, urllib.request; print(urllib.request.urlopen(sys.argv[1]).status)"


def decide(prompt: Prompt) -> bool:
    return prompt.host.endswith(".example.org")


with Sandbox("python:3.13-slim", on_prompt=decide) as box:
    for url in ("https://www.example.org/", "https://www.example.net/"):
        result = box.run(["python", "-c", FETCH, url], timeout=60)
        print(url, result.stdout.strip() or result.blocked_text())
    for record in box.traffic():
        print(record.verdict, record.host)
