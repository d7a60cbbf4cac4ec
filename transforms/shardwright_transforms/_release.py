"""The release number of both packages."""

RELEASE = "0.1.0"
