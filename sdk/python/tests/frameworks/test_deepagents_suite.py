"""deepagents' conformance suite. What fails is run again on plain `docker exec`, where it must fail too."""

import os
import subprocess

import pytest
from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox
from langchain_tests.integration_tests import SandboxIntegrationTests

from sallyport import Sandbox
from sallyport.deepagents import SallyportSandbox

RELATIVE = "the suite wants relative paths, and BaseSandbox.glob gives absolute ones"
KNOWN_FAILURES = {
    "test_glob": RELATIVE,
    "test_glob_basic_pattern": RELATIVE,
    "test_glob_hidden_files_explicitly": RELATIVE,
    "test_glob_with_character_class": RELATIVE,
    "test_glob_with_question_mark": RELATIVE,
    "test_glob_with_directories": "the suite wants directories, and BaseSandbox.glob gives files alone",
    "test_write_existing_file_fails": "the suite wants an error, and BaseSandbox.write overwrites",
}


@pytest.fixture(autouse=True)
def expect_known_failures(request):
    if reason := KNOWN_FAILURES.get(request.node.originalname):
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))


class TestSallyport(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self):
        with Sandbox() as box:
            yield SallyportSandbox(box)


class DockerExec(BaseSandbox):
    def __init__(self, container):
        self.container = container

    @property
    def id(self):
        return self.container

    def sh(self, script, *args, input=b""):
        command = ["docker", "exec", "-i", self.id, "bash", "-c", script, "bash", *args]
        return subprocess.run(command, input=input, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def execute(self, command, *, timeout=None):
        done = self.sh(command)
        return ExecuteResponse(done.stdout.decode(errors="replace"), done.returncode)

    def upload_files(self, files):
        return [self.upload(path, content) for path, content in files]

    def upload(self, path, content):
        if not path.startswith("/"):
            return FileUploadResponse(path, "invalid_path")
        done = self.sh('mkdir -p "$(dirname "$1")" && cat >"$1"', path, input=content)
        return FileUploadResponse(path, "permission_denied" if done.returncode else None)

    def download_files(self, paths):
        return [self.download(path) for path in paths]

    def download(self, path):
        if not path.startswith("/"):
            return FileDownloadResponse(path, error="invalid_path")
        done = self.sh('cat "$1"', path)
        if done.returncode:
            return FileDownloadResponse(path, error="file_not_found")
        return FileDownloadResponse(path, done.stdout)


class TestDockerExec(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    def sandbox(self):
        run = ["docker", "run", "--detach", "--pull=never", "--network=none", os.environ["IMAGE"], "sleep", "900"]
        container = subprocess.check_output(run, text=True).strip()
        yield DockerExec(container)
        subprocess.run(["docker", "rm", "--force", container], check=True)


# The others pass there, and take half a minute. Remove this loop to see it.
for name in dir(TestDockerExec):
    if name.startswith("test_") and name not in KNOWN_FAILURES:
        setattr(TestDockerExec, name, None)
