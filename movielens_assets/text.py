"""Bytes as text."""


def decoded(data: bytes) -> str | None:
    """From UTF-8, UTF-16 or Latin-1 (as Windows-1252). None if it is none of them."""
    import charset_normalizer  # slow to import, and many runs never need it

    # With a sample of one byte, validity alone decides. A larger one takes some real UTF-8 titles for cp1252.
    best = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=1, cp_isolation=["utf_8", "cp1252", "utf_16"], preemptive_behaviour=False
    ).best()
    return None if best is None else str(best)
