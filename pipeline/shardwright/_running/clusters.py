"""A job on Flink, Dataflow or another of Beam's portable runners."""

import ipaddress
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any
from urllib.parse import urlsplit

import apache_beam as beam
from apache_beam.options import pipeline_options as views
from apache_beam.runners.runner import PipelineState

from shardwright_transforms import _storage as storage
from shardwright_transforms._errors import ShardwrightError, UsageError
from shardwright_transforms._runtime.scratch import Scratch
from shardwright_transforms._runtime.temporary import temporary_folder

from . import flink
from .host_program import preserving_host_state, running_beam
from .runners import _cores, new_pipeline
from .services import worker_pool
from .shipping import write_wheel
from .traces import root_cause

_SHARED = "shared_file_system"
_EXTRAS = {"gs": "gcp", "s3": "aws"}
_USUAL_WORKERS = 16
_EMBEDDED_WORKERS = 4  # they are threads of one process
_CANCEL_SECONDS = 30
_KEEP_WORKERS_MILLIS = 10_000
_FAILED = (PipelineState.FAILED, PipelineState.CANCELLED, PipelineState.DRAINED)


class ClusterRunner:
    """`kind` is the runner's name in lower case, without "Runner"."""

    is_local = False

    def __init__(self, options: Any, kind: str, workers: int | None) -> None:
        self.options, self.kind = options, kind
        self.left_running = False
        self._paths: tuple[str, ...] = ()
        with preserving_host_state():
            self._standard = options.view_as(views.StandardOptions)
            self._portable = options.view_as(views.PortableOptions)
            self._flink = options.view_as(views.FlinkRunnerOptions)
            self._cloud = options.view_as(views.GoogleCloudOptions)
            self._debug = options.view_as(views.DebugOptions)
            self._machines = options.view_as(views.WorkerOptions)
            self._setup = options.view_as(views.SetupOptions)
            self._translates_only = kind == "dataflow" and bool(
                options.view_as(views.TestOptions).dry_run
            )
            options.view_as(views.TypeOptions).pipeline_type_check = False
            self._runner = _create(self._standard.runner)
        embedded = kind == "flink" and self._flink.flink_master in flink.EMBEDDED
        self._serves_flink = (
            kind == "flink"
            and not self._portable.job_endpoint
            and (embedded or not self._flink.flink_submit_uber_jar)
        )
        environment = self._portable.environment_type
        # As in Beam, a cluster that starts on this machine has its workers there too.
        self._hosts_workers = kind != "dataflow" and (
            environment == "LOOPBACK" or (not environment and (embedded or kind == "prism"))
        )
        if self._serves_flink and embedded and self._flink.parallelism < 1:
            self._flink.parallelism = workers or min(_cores(), _EMBEDDED_WORKERS)
        known = self._flink.parallelism, self._machines.max_num_workers, self._machines.num_workers
        self.workers: int = workers or next((n for n in known if n and n > 0), _USUAL_WORKERS)
        self.waits = not (
            self._standard.no_wait_until_finish
            or self._cloud.template_location
            or self._portable.output_executable_path
            or self._translates_only
        )
        self._check_options()

    def _check_options(self) -> None:
        if self._standard.streaming:
            raise UsageError("--streaming does not apply: this is a batch job. Leave it out.")
        if self.kind == "portable" and not self._portable.job_endpoint:
            raise UsageError("PortableRunner needs the --job_endpoint=HOST:PORT of a job server.")
        in_process = self._portable.job_endpoint == "embed"
        if not self.waits and (self._hosts_workers or self._serves_flink or in_process):
            part = "workers" if self._hosts_workers else "job server"
            raise UsageError(
                f"This command has to wait, because it runs the {part} itself. To leave the job "
                "running, give a --job_endpoint and an --environment_type other than LOOPBACK."
            )

    def check(self, *paths: str) -> None:
        """Refuse paths that the workers cannot reach."""
        self._paths += paths
        local = [path for path in paths if not storage.is_remote(path)]
        if local and self.kind == "dataflow":
            raise UsageError(
                f"{local[0]} is on this machine, where Dataflow's workers cannot reach it. Copy "
                "it to a bucket, and give a gs:// URL."
            )
        if local and not self._workers_are_here() and not self._debug.lookup_experiment(_SHARED):
            raise UsageError(
                f"{local[0]} is on this machine, and the workers run elsewhere or in containers. "
                "Give a gs:// or s3:// URL. If every worker has that folder at the same path, add "
                f"--experiments={_SHARED}."
            )

    def _workers_are_here(self) -> bool:
        if self._hosts_workers:
            return True
        if self._portable.environment_type in (None, "DOCKER"):
            return False
        master = self._flink.flink_master
        addresses = self._portable.job_endpoint, None if master in flink.EMBEDDED else master
        return all(_is_loopback(address) for address in addresses if address)

    def temporary_folder(self) -> str:
        """A place that the driver and the workers both see."""
        if self._cloud.temp_location:
            folder = storage.absolute(self._cloud.temp_location)
            self.check(folder)
            return folder
        if self.kind == "dataflow" or not self._workers_are_here():
            raise UsageError(
                "This job needs a folder for temporary files that its workers can reach. Give "
                "one with --temp_location."
            )
        return tempfile.gettempdir()

    def run(self, graph: Callable[[Any], Any], scratch: Scratch, name: str, verbose: bool) -> bool:
        """Whether the job was seen to its end."""
        with running_beam(verbose), ExitStack() as stack:
            self._prepare(name, stack, verbose)
            try:
                pipeline = new_pipeline(self._runner, self.options)
            except ValueError as error:
                faults = " ".join(str(error).splitlines()[1:]) or error
                raise UsageError(f"Beam's options are not complete: {faults}") from None
            graph(pipeline)
            scratch.tell("cluster", {"runner": self.kind, "job_name": self._cloud.job_name})
            try:
                result = pipeline.run(test_runner_api=False)
            except KeyboardInterrupt:
                self.left_running = not self._hosts_workers  # the cluster may have the job already
                raise
            except Exception as error:
                cause = root_cause(str(error)) or "the job server did not answer"
                raise ShardwrightError(
                    f"The job could not be submitted: {cause}. --verbose shows more."
                ) from (error if verbose else None)
            self.left_running = not self._translates_only
            if self.waits:
                self._wait(result, scratch, verbose)
            return self.waits

    def _prepare(self, name: str, stack: ExitStack, verbose: bool) -> None:
        self._cloud.job_name = self._cloud.job_name or job_name(name)
        # Beam would run `pip freeze` for its log, and pickle the caller's main module.
        self._debug.add_experiment("disable_logging_submission_environment")
        self._setup.save_main_session = bool(self._setup.save_main_session)
        if self.kind != "dataflow" and not self._portable.environment_cache_millis:
            # Flink would otherwise start its Python workers anew between stages.
            self._portable.environment_cache_millis = _KEEP_WORKERS_MILLIS
        self._warn_of_s3_credentials()
        if self._serves_flink:
            self._check_staging()
            self._portable.job_endpoint = stack.enter_context(
                flink.job_server(self.options, verbose)
            )
        if self._hosts_workers:
            self._portable.environment_type = "EXTERNAL"
            given = self.options.get_all_options(drop_default=True)
            self._portable.environment_config = stack.enter_context(worker_pool(given, verbose))
        elif not self._brings_own_package():
            folder = stack.enter_context(temporary_folder())
            schemes = {path.partition("://")[0] for path in self._paths}
            wheel = write_wheel(folder, [_EXTRAS[each] for each in schemes if each in _EXTRAS])
            self._setup.extra_packages = [*(self._setup.extra_packages or ()), str(wheel)]

    def _check_staging(self) -> None:
        """TaskManagers open staged files at the path where our job server put them."""
        master, setup = self._flink.flink_master, self._setup
        if self._hosts_workers or master in flink.EMBEDDED or _is_loopback(master):
            return
        if self.options.view_as(views.JobServerOptions).artifacts_dir:
            return
        own = setup.extra_packages or setup.requirements_file or setup.setup_file
        if own or not self._brings_own_package():
            image = " Or, if their image holds Shardwright, name it with --sdk_container_image."
            raise UsageError(
                "The workers' packages would be staged in a folder on this machine, which the "
                f"TaskManagers of {master} cannot open. Give --artifacts_dir=DIR, a folder that "
                f"they and this machine mount at the same path.{'' if own else image}"
            )

    def _warn_of_s3_credentials(self) -> None:
        """It is no error: the bucket may be public, or the workers' image may hold credentials."""
        urls = [path for path in self._paths if path.startswith("s3://")]
        if self.kind != "dataflow" or not urls:
            return
        given = self.options.get_all_options(drop_default=True)
        if not (given.get("s3_access_key_id") or given.get("aws_access_key_id")):
            print(
                "warning: Dataflow's workers do not get this machine's AWS credentials or "
                f"AWS_ENDPOINT_URL, so they can use {urls[0]} only if it is public or their image "
                "has its own. Copy the data to gs://, or give --s3_access_key_id and "
                "--s3_secret_access_key, which anyone who can view the job can read.",
                file=sys.stderr,
            )

    def _brings_own_package(self) -> bool:
        portable = self._portable
        docker = portable.environment_type in (None, "DOCKER")
        names = [os.path.basename(path) for path in self._setup.extra_packages or ()]
        return bool(
            self._machines.sdk_container_image
            or (docker and portable.environment_config)
            or portable.lookup_environment_option("docker_container_image")
            or any(name.startswith("shardwright-") for name in names)
        )

    def _wait(self, result: Any, scratch: Scratch, verbose: bool) -> None:
        failure: Exception | None = None
        try:
            state = result.wait_until_finish()
        except KeyboardInterrupt:
            self._cancel(result)
            raise
        except Exception as error:
            failure, state = error, _state_of(result)
        ended = state == PipelineState.DONE or state in _FAILED
        self.left_running = not (ended or self._hosts_workers)
        if state == PipelineState.DONE:
            return
        cause = root_cause(str(failure or "")) or f"its state is {state}"
        if self.left_running:
            problem = ShardwrightError(
                f"Contact with the job {self._cloud.job_name} was lost: {cause}. It may still be "
                "running, and then it finishes by itself."
            )
        elif state == PipelineState.CANCELLED:
            problem = ShardwrightError(f"The job {self._cloud.job_name} was cancelled.")
        else:
            problem = scratch.failure() or ShardwrightError(
                f"The job failed: {cause}. --verbose shows more."
            )
        raise problem from (failure if verbose else None)

    def _cancel(self, result: Any) -> None:
        """Scratch stays until the job is known to have ended: its workers may still write there."""
        deadline = time.monotonic() + _CANCEL_SECONDS
        with suppress(Exception):
            result.cancel()
            while not PipelineState.is_terminal(result.state) and time.monotonic() < deadline:
                time.sleep(0.5)
        ended = PipelineState.is_terminal(_state_of(result))
        self.left_running = not (ended or self._hosts_workers)
        if self.left_running:
            print(f"The job {self._cloud.job_name} has not stopped yet.", file=sys.stderr)


def job_name(name: str) -> str:
    """Dataflow takes lower-case letters, digits and hyphens, and one running job of a name."""
    words = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-")
    moment = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
    return f"shardwright-{words}-{moment}-{os.urandom(2).hex()}"


def _create(name: str) -> Any:
    try:
        return beam.runners.create_runner(name)
    except ImportError:
        extra = "Install `pip install '.[gcp]'`." if "dataflow" in name.lower() else ""
        raise UsageError(f"--runner={name} is not installed. {extra}".strip()) from None
    except (ValueError, AttributeError):
        raise UsageError(
            f"--runner={name} is not one of Beam's. Give FlinkRunner, DataflowRunner or "
            "PortableRunner, or leave it out to run here."
        ) from None


def _state_of(result: Any) -> Any:
    try:
        return result.state
    except Exception:
        return PipelineState.UNKNOWN


def _is_loopback(address: str) -> bool:
    host = urlsplit(address if "://" in address else f"//{address}").hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in ("localhost", "embed")
