"""Inspect's conformance checks: in a sandbox with no settings, whose user is root, and in one with another user."""

import os

import pytest
import pytest_asyncio
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from sallyport.inspect_ai import SallyportConfig, SallyportEnvironment

pytestmark = pytest.mark.asyncio(loop_scope="module")

NOT_FOR_ROOT = {
    "test_read_file_not_allowed",
    "test_write_binary_file_without_permissions",
    "test_write_text_file_without_permissions",
}


@pytest.fixture(autouse=True)
def expect_known_failures(request):
    if request.node.callspec.params["sandbox_env"] == "root" and request.node.originalname in NOT_FOR_ROOT:
        request.applymarker(pytest.mark.xfail(reason="a file's mode does not stop root", strict=True))


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=["root", "tester"])
async def sandbox_env(request):
    config = None if request.param == "root" else SallyportConfig(image=os.environ["NONROOT_IMAGE"])
    environments = await SallyportEnvironment.sample_init("self_check", config, {})
    yield environments["default"]
    await SallyportEnvironment.sample_cleanup("self_check", config, environments, False)
