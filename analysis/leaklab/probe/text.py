"""Turn a user's file into text. It lies here because the probe imports nothing from leaklab."""

import json


def decode_text(saved: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, or the UTF-16 or UTF-32 that a byte order mark announces."""
    return saved.decode(json.detect_encoding(saved), errors)
