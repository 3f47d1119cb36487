"""An OAuth callback that makes the unsigned tokens which a test broker accepts."""

import base64
import json
import time


def token(config):
    now = time.time()
    parts = [{"alg": "none"}, {"sub": "worker", "iat": now - 1, "exp": now + 600}]
    encoded = [base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts]
    return ".".join([*encoded, ""]), now + 600
