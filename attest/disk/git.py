"""What git does to files on their way to a verifier."""

import hashlib


def is_lfs_pointer(head: bytes) -> bool:
    """Whether a file begins as the stand-in that Git LFS leaves for one it has not fetched."""
    return head.startswith(b"version https://git-lfs.github.com/spec/") and b"oid sha256:" in head


def git_hint(data: bytes, digest: str) -> str | None:
    """The fix, if git is why a file's bytes lack their signed digest."""

    if is_lfs_pointer(data[:1024]):
        return "It is a Git LFS pointer, not the file itself. Run `git lfs pull`."
    unix = data.replace(b"\r\n", b"\n")
    forms = (unix, unix.replace(b"\n", b"\r\n"))
    if any(hashlib.sha256(form).hexdigest() == digest for form in forms):
        return (
            "Only its line ends differ (CRLF and LF), as git changes them on Windows. "
            "Check it out again with core.autocrlf=false, or put `* -text` in .gitattributes."
        )
    return None
