"""Beam's job server for Flink: fetched with Maven, and running no longer than its driver."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options import pipeline_options as views

from shardwright_transforms._errors import ShardwrightError, UsageError
from shardwright_transforms._runtime.temporary import temporary_folder

from .services import free_port, serving

EMBEDDED = ("[auto]", "[local]")

_USUAL_VERSION = "1.20"
_DRIVER = "org.apache.beam.runners.flink.FlinkJobServerDriver"
_COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
_POM = """<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>shardwright</groupId><artifactId>flink-job-server</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.beam</groupId><artifactId>{artifact}</artifactId>
      <version>{versions}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>2.0.16</version>
    </dependency>
  </dependencies>
</project>
"""
# Flink's serialisers reach into these, and Java 17 closes them.
_OPENED = ("lang", "net", "io", "nio", "time", "util", "util.concurrent", "util.concurrent.atomic")
# Every edge and group of the graph takes a share of memory, and the defaults are too small for it.
_EMBEDDED_SETTINGS = """
rest.address: 127.0.0.1
rest.bind-port: 0
taskmanager.host: 127.0.0.1
taskmanager.memory.managed.size: {managed}m
taskmanager.memory.network.min: {network}m
taskmanager.memory.network.max: {network}m
taskmanager.network.sort-shuffle.min-buffers: 32
"""


@contextmanager
def job_server(options: Any, verbose: bool = False) -> Iterator[str]:
    """Start a job server on loopback, and give its address."""
    flink, server = (
        options.view_as(views.FlinkRunnerOptions),
        options.view_as(views.JobServerOptions),
    )
    java = shutil.which(server.job_server_java_launcher)
    if java is None:
        raise UsageError(
            f"FlinkRunner needs Java, and {server.job_server_java_launcher!r} was not found. "
            "Install Java 17, or give the --job_endpoint of a job server that runs elsewhere."
        )
    jars = _given_jar(options) or f"{fetch_jars(_version(options))}/*"
    embedded, port = flink.flink_master in EMBEDDED, server.job_port or free_port()
    with temporary_folder() as folder:
        command = [
            *(java, f"-Djava.io.tmpdir={folder}", *server.job_server_jvm_properties),
            *on_loopback(java, jars, _DRIVER),
            *("--job-host=127.0.0.1", f"--job-port={port}"),
            f"--artifact-port={server.artifact_port}",
            "--expansion-port=-1",
            f"--artifacts-dir={server.artifacts_dir or folder}",
            f"--flink-master={'[local]' if embedded else flink.flink_master}",
        ]
        variables = {}
        if embedded:
            variables["NO_GCE_CHECK"] = "true"  # Google's libraries would ask for credentials
            if "FLINK_CONF_DIR" not in os.environ:
                slots = max(2, flink.parallelism)
                settings = _EMBEDDED_SETTINGS.format(managed=512 * slots, network=64 * slots)
                Path(folder, "config.yaml").write_text(settings)
                variables["FLINK_CONF_DIR"] = folder
        with serving("Flink's job server", command, port, variables, verbose):
            yield f"127.0.0.1:{port}"


def on_loopback(java: str, jars: str, main: str) -> list[str]:
    """Java's arguments for running the class `main`."""
    modules = subprocess.run([java, "--list-modules"], capture_output=True, check=False).stdout
    if b"jdk.compiler" not in modules:
        raise UsageError(
            f"{java} cannot run source files, which keeping Flink's job server off the network "
            "takes. Install a JDK of Java 17, or start a job server and give its --job_endpoint."
        )
    opens = [f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in _OPENED]
    return [*opens, "-cp", jars, str(Path(__file__).with_name("OnLoopback.java")), main]


def fetch_jars(flink_version: str = _USUAL_VERSION) -> Path:
    """The folder with Beam's Flink runner and all that it needs, in the user's cache."""
    artifact = f"beam-runners-flink-{flink_version}"
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "shardwright")
    folder = cache / f"{artifact}-for-{beam.__version__}"
    if folder.is_dir():
        return folder
    maven = shutil.which("mvn")
    if maven is None:
        raise UsageError(
            f"FlinkRunner needs org.apache.beam:{artifact}, and Maven (`mvn`), which fetches it, "
            "was not found. Install Maven, or give --flink_job_server_jar or --job_endpoint."
        )
    # A mirror may lag behind, and the job protocol is the same from one release to the next.
    major, minor = map(int, beam.__version__.split(".")[:2])
    versions = f"[{major}.{minor - 1}.0,{beam.__version__}]"
    print(f"Fetching Flink with Maven into {folder}. This happens once.", file=sys.stderr)
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as work:
        Path(work, "pom.xml").write_text(_POM.format(artifact=artifact, versions=versions))
        command = [maven, "-B", "-q", _COPY, "-DincludeScope=runtime", "-DoutputDirectory=jars"]
        done = subprocess.run(command, cwd=work, capture_output=True, text=True, errors="replace")
        if done.returncode:
            said = (done.stdout + done.stderr).partition("[ERROR]")[2] or done.stderr
            first = said.strip().partition("\n")[0].removesuffix(" -> [Help 1]")[:500]
            raise ShardwrightError(
                f"Maven could not fetch org.apache.beam:{artifact}:{versions}: {first}. Check "
                "Maven's settings, or give --flink_job_server_jar or --job_endpoint."
            )
        try:
            os.rename(Path(work, "jars"), folder)
        except OSError:
            if not folder.is_dir():  # else another run was quicker
                raise
    return folder


def _version(options: Any) -> str:
    # Beam's default is its newest Flink, and cannot be told from a choice once it is parsed.
    typed = getattr(options, "_flags", None) or ()  # Beam has no public record of what was typed
    flags = any(flag.startswith("--flink_version") for flag in typed)
    version: str = options.view_as(views.FlinkRunnerOptions).flink_version
    chosen = flags or version != views.FlinkRunnerOptions.PUBLISHED_FLINK_VERSIONS[-1]
    embedded = options.view_as(views.FlinkRunnerOptions).flink_master in EMBEDDED
    return _USUAL_VERSION if embedded and not chosen else version


def _given_jar(options: Any) -> str | None:
    from apache_beam.utils.subprocess_server import JavaJarServer

    jar: str | None = options.view_as(views.FlinkRunnerOptions).flink_job_server_jar
    if jar and "://" in jar:
        return str(
            JavaJarServer.local_jar(jar, options.view_as(views.JobServerOptions).jar_cache_dir)
        )
    if jar and not os.path.isfile(jar):
        raise UsageError(
            f"--flink_job_server_jar {jar} is not a file. Leave it out to have Maven fetch one."
        )
    return jar
