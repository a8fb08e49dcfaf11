"""What the frameworks' adapters share."""

from __future__ import annotations

from .errors import CannotStartError, InvalidRequestError, SallyportError, TooLargeError

# A model can cause these with its own command, so they are shown to it, and do not end its run.
BAD_COMMAND = (CannotStartError, InvalidRequestError, TooLargeError)


def exit_code_for(error: SallyportError) -> int:
    """Returns what a shell would, for a command that it could not start."""
    return 127 if error.code == "program_not_found" else 126


def paragraphs(*texts: str) -> str:
    """Joins the texts that are not empty with blank lines. A single one is left as it is."""
    *before, last = [text for text in texts if text] or [""]
    return "\n\n".join([*(text.rstrip("\n") for text in before), last])
