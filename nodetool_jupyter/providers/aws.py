"""Signing a request with AWS's Signature Version 4."""

from ..core.errors import ProviderError
from ..core.extras import require
from .credentials import Credentials
from .profile import Profile


def signed(
    method: str, url: str, content: bytes | None, headers: dict[str, str], profile: Profile, credentials: Credentials
) -> dict[str, str]:
    if not profile.region:
        raise ProviderError("Signing with an access key needs the profile's region, such as us-east-1.")
    request = require("botocore.awsrequest", "bedrock").AWSRequest(method, url, headers, content)
    parts = credentials.access_key_id, credentials.key, credentials.session_token
    identity = require("botocore.credentials", "bedrock").ReadOnlyCredentials(*parts)
    require("botocore.auth", "bedrock").SigV4Auth(identity, "bedrock", profile.region).add_auth(request)
    return dict(request.headers)
