"""Inspect's conformance checks, in one sandbox whose image has a user that is not root."""

import os

import pytest
import pytest_asyncio
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from sallyport.inspect_ai import SallyportConfig, SallyportEnvironment

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def sandbox_env():
    config = SallyportConfig(image=os.environ["NONROOT_IMAGE"])
    environments = await SallyportEnvironment.sample_init("self_check", config, {})
    yield environments["default"]
    await SallyportEnvironment.sample_cleanup("self_check", config, environments, False)
