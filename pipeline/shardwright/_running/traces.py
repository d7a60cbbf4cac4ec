"""The one line that matters in a runner's trace, where Python's is often wrapped in Java's."""

import re

_RAISED = r"(?:[\w$]+\.)*[\w$]*(?:Error|Exception|Interrupt)\b"
_PYTHON = re.compile(rf"^(?:Traceback \(most|  File \").*\n(?:[ \t].*\n)*({_RAISED}.*)", re.M)
_JAVA = re.compile(r"^(?:Caused by:|Exception in thread \"[^\"]*\") (.+)", re.M)
_GRPC = re.compile(r'^\s*details = "(.+)"$', re.M)
_PLAIN = re.compile(r"^(?:\w+\.)+(?=\w+: )")


def root_cause(trace: str) -> str:
    if found := _PYTHON.findall(trace):
        line = _PLAIN.sub("", found[-1]).partition(" [while running ")[0]
        line = re.sub(r"^(?:RuntimeError: |UsageError: |DataError: |ShardwrightError: )+", "", line)
        line = _PLAIN.sub("", line)
    else:
        lines = [each.strip() for each in trace.splitlines() if each.strip()]
        told = [each for each in lines if not each.startswith(("at ", "... "))]
        line = (_JAVA.findall(trace) or _GRPC.findall(trace) or told or [""])[-1]
        line = re.sub(r"^Pipeline \S+ failed in state \w+: ", "", line)
        line = _PLAIN.sub("", line)
    return line.strip()[:600].rstrip(".")
