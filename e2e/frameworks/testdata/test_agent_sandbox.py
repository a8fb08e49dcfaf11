"""AIO's own Python client, against the relay of a sandbox whose image is not AIO's."""

from pathlib import Path

import pydantic
import pytest
from agent_sandbox import Sandbox
from agent_sandbox.core.api_error import ApiError


@pytest.fixture(scope="module")
def aio():
    return Sandbox(base_url=(Path.home() / "relay").read_text())


@pytest.fixture
def note(aio, request):
    path = f"/tmp/{request.node.name}/note.txt"
    aio.file.write_file(file=path, content="one\ntwö\nthree\n")
    return path


def test_context(aio):
    assert aio.sandbox.get_context().home_dir == aio.bash.exec(command="printf %s ~").data.stdout


def test_a_shell_keeps_its_state(aio):
    shell = aio.shell.create_session(exec_dir="/tmp").data.session_id
    aio.shell.exec_command(id=shell, command="x=42; cd /usr")
    result = aio.shell.exec_command(id=shell, command="echo $x $PWD; false").data
    assert (result.output.strip(), result.exit_code) == ("42 /usr", 1)
    assert shell in aio.shell.list_sessions().data.sessions
    aio.shell.cleanup_session(shell)
    assert shell not in aio.shell.list_sessions().data.sessions


def test_a_shell_command_takes_input(aio):
    shell = aio.shell.exec_command(command="read -r word; echo got-$word", async_mode=True).data.session_id
    aio.shell.write_to_process(id=shell, input="it", press_enter=True)
    assert aio.shell.wait_for_process(id=shell, seconds=60).data.status == "completed"
    assert "got-it" in aio.shell.view(id=shell).data.output


def test_a_shell_command_is_killed(aio):
    shell = aio.shell.exec_command(command="sleep 600", async_mode=True).data.session_id
    assert aio.shell.kill_process(id=shell).data.status == "terminated"


def test_bash_keeps_the_streams_apart(aio):
    result = aio.bash.exec(command="echo $A; echo err >&2; exit 3", env={"A": "out"}).data
    assert (result.stdout, result.stderr, result.exit_code) == ("out\n", "err\n", 3)


def test_bash_takes_input(aio):
    session = aio.bash.exec(command="head -n 1", async_mode=True).data.session_id
    aio.bash.write(session_id=session, input="line\n")
    assert aio.bash.output(session_id=session, wait=True, wait_timeout=60).data.stdout == "line\n"
    assert session in [s.session_id for s in aio.bash.sessions().data]
    assert aio.bash.close_session(session).success


def test_read_and_replace(aio, note):
    assert aio.file.replace_in_file(file=note, old_str="one", new_str="1").data.replaced_count == 1
    assert aio.file.read_file(file=note).data.content == "1\ntwö\nthree\n"


def test_the_editor(aio, note):
    aio.file.str_replace_editor(command="str_replace", path=note, old_str="three", new_str="3")
    assert aio.file.read_file(file=note).data.content.endswith("3\n")
    aio.file.str_replace_editor(command="undo_edit", path=note)
    assert "three" in aio.file.str_replace_editor(command="view", path=note).data.output


def test_listings_and_searches(aio, note):
    folder = str(Path(note).parent)
    assert [f.path for f in aio.file.list_path(path=folder).data.files] == [note]
    assert [f.path for f in aio.file.glob_files(path=folder, pattern="*.txt").data.files] == [note]
    assert aio.file.find_files(path=folder, glob="*.txt").data.files == [note]
    assert aio.file.search_in_file(file=note, regex="^tw").data.matches == ["twö"]
    assert [m.line_number for m in aio.file.grep_files(path=folder, pattern="three").data.matches] == [3]


def test_upload_and_download(aio):
    content = bytes(range(256)) * 1000
    aio.file.upload_file(file=("blob", content), path="/tmp/blob")
    assert b"".join(aio.file.download_file(path="/tmp/blob")) == content
    with pytest.raises(ApiError) as refusal:
        list(aio.file.download_file(path="/tmp/missing"))
    assert refusal.value.status_code == 404


def test_a_failed_file_call_raises_in_the_clients_own_parser(aio):
    """The reply has the shape that AIO publishes, and the client's model does not."""
    with pytest.raises(pydantic.ValidationError, match="/tmp/missing"):
        aio.file.read_file(file="/tmp/missing")
