"""Switches that keep our dependencies from calling home. They are read at import time."""

import os

DEFAULTS = {
    "DO_NOT_TRACK": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    # In any other mode LiteLLM loads whatever .env file it finds.
    "LITELLM_MODE": "PRODUCTION",
}


def stay_offline() -> None:
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)
