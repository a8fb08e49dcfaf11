"""A deep agent whose commands and files are in a sandbox that reaches PyPI alone.

It needs the package with its extra `deepagents`. Run it as: python agent.py PROVIDER:MODEL
"""

import sys

from deepagents import create_deep_agent

from sallyport import Sandbox
from sallyport.deepagents import SallyportSandbox


def main(model):
    with Sandbox("python:3.13-slim", presets=["pypi"], approval="deny") as box:
        agent = create_deep_agent(model=model, backend=SallyportSandbox(box))
        state = agent.invoke({"messages": "Write /workspace/primes.py, which prints the primes below 20, and run it."})
        print(state["messages"][-1].text)
        print("Refused:", sorted({t.host for t in box.traffic(verdict="deny")}))


if __name__ == "__main__":
    main(sys.argv[1])
