"""The one line that matters in a runner's trace, where Python's is often wrapped in Java's."""

import re

_TYPE = r"\w*(?:Error|Exception)\b"
_PYTHON = re.compile(rf"^  File \".*\n(?:[ \t].*\n)*((?:\w+\.)*{_TYPE}.*)", re.M)
_JAVA = re.compile(r"^(?:Caused by:|Exception in thread \"[^\"]*\") (.+)", re.M)
_GRPC = re.compile(r'^\s*details = "(.+)"$', re.M)
_PACKAGE = re.compile(rf"\b(?:\w+\.)+(?={_TYPE})")
# Beam wraps some errors in a RuntimeError, and ours need no name before their message.
_WRAPPING = re.compile(
    r"^(?:Pipeline \S+ failed in state \w+: |(?:Runtime|Usage|Data|Shardwright)Error: )+"
    r"| \[while running .*"
)
_LONGEST = 600


def root_cause(trace: str) -> str:
    lines = [line.strip() for line in trace.splitlines()]
    told = [line for line in lines if line and not line.startswith(("at ", "... "))]
    found = _PYTHON.findall(trace) or _JAVA.findall(trace) or _GRPC.findall(trace) or told or [""]
    return _WRAPPING.sub("", _PACKAGE.sub("", found[-1])).strip()[:_LONGEST].rstrip(".")
