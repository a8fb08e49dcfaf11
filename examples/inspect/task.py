"""An eval in which each sample has a sandbox that reaches PyPI alone.

It needs the package with its extra `inspect`. Run it as: inspect eval task.py --model PROVIDER/MODEL
"""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, text_editor
from inspect_ai.util import SandboxEnvironmentSpec

from sallyport.inspect_ai import SallyportConfig


@task
def mend():
    sample = Sample(
        input="/workspace/area.py should print the area of a 6 by 7 rectangle. Mend it, and say what it prints.",
        files={"area.py": "print(6 + 7)\n"},
        target="42",
    )
    return Task(
        dataset=[sample],
        solver=[use_tools(bash(timeout=120), text_editor()), generate()],
        scorer=includes(),
        sandbox=SandboxEnvironmentSpec("sallyport", SallyportConfig(image="python:3.13-slim", presets=["pypi"])),
    )
